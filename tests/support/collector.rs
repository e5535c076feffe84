//! The built binary, running as `natsleuth collect`.

use super::{
    Diagnosis, Outcome, Process, Proxy, Server, Signal, eventually, http, natsleuth, wait_until,
};

pub struct Collector(pub Process);

impl Collector {
    /// Prints JSON, and serves its page.
    pub fn start(url: &str, flags: &[&str]) -> Self {
        let mut command = natsleuth();
        command.args(["collect", "--from", url, "--format", "json", "--http", "127.0.0.1:0"]);
        let mut process = Process::spawn(command.args(flags));
        assert!(process.logs("collect: reading from"), "the collector did not start: {process}");
        Self(process)
    }

    pub fn get(&self, path: &str) -> String {
        let address = self.0.address_after("http: listening on ");
        let mut response = http().get(format!("http://{address}{path}")).call().unwrap();
        response.body_mut().read_to_string().unwrap()
    }

    /// The sum of the series whose names begin with `natsleuth_` and `name`.
    pub fn metric(&self, name: &str) -> u64 {
        let (page, name) = (self.get("/metrics"), format!("natsleuth_{name}"));
        let series = page.lines().filter(|line| line.starts_with(&name));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    pub async fn expect_above(&self, metric: &str, floor: u64) {
        let risen = eventually(async || (self.metric(metric) > floor).then_some(())).await;
        assert!(risen.is_some(), "{metric} stays at or below {floor}: {}", self.0);
    }

    /// Waits for the first diagnosis that `wanted` accepts.
    pub fn expect(&self, wanted: impl Fn(&Diagnosis) -> bool) -> Diagnosis {
        let found = wait_until(|| Diagnosis::parse_all(&self.0.stdout()).into_iter().find(&wanted));
        found.unwrap_or_else(|| panic!("no such diagnosis from {}", self.0))
    }

    pub fn stop(mut self) -> Outcome {
        self.0.signal(Signal::INT);
        self.0.wait()
    }
}

impl super::ProxyBuilder {
    /// Starts it as `instance`, and waits until its reports arrive.
    pub fn reporting(self, bus: &Server, instance: &str) -> Proxy {
        let proxy = self.flag("--report-to", bus.url()).flag("--instance", instance).start();
        let reports = wait_until(|| proxy.stderr().contains("report: reporting to").then_some(()));
        assert!(reports.is_some(), "{}", proxy.stderr());
        proxy
    }
}
