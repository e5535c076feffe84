//! Proxies that have a lookup.

use super::{Diagnosis, Proxy, ProxyBuilder, Server, eventually};

impl Server {
    /// `login` is `USER:PASSWORD` or a token.
    pub fn url_as(&self, login: &str) -> String {
        format!("nats://{login}@{}", self.addr())
    }
}

impl ProxyBuilder {
    /// Starts the proxy, and waits until this many lookups are connected.
    pub async fn start_with_lookups(self, count: usize) -> Proxy {
        let proxy = self.start();
        let connected = || proxy.stderr().matches("lookup: connected").count() >= count;
        let connected = eventually(async || connected().then_some(())).await;
        assert!(connected.is_some(), "a lookup did not connect: {}", proxy.stderr());
        proxy
    }
}

impl Proxy {
    /// Makes a mistake, and returns the next diagnosis of the rule.
    pub async fn provoke(&self, rule: &str, mistake: impl AsyncFnOnce()) -> Diagnosis {
        let of_rule = || self.diagnoses().into_iter().filter(|it| it.rule() == rule);
        let before = of_rule().count();
        mistake().await;
        let next = eventually(async || of_rule().nth(before)).await;
        next.unwrap_or_else(|| panic!("no {rule} in {}{}", self.stdout(), self.stderr()))
    }

    /// Like [`Self::provoke`], but tries again if a busy machine made the lookup miss its deadline.
    pub async fn provoke_lookup(&self, rule: &str, mistake: impl AsyncFn()) -> Diagnosis {
        for _ in 0..3 {
            let diagnosis = self.provoke(rule, &mistake).await;
            if !diagnosis.says("within 1 s") && !diagnosis.says("did not answer in time") {
                return diagnosis;
            }
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        }
        panic!("the lookup is always late: {}", self.stdout());
    }
}
