//! `--report-to` and `natsleuth collect`, with real servers.

mod outages;
mod playback;
mod secrets;
#[path = "../support/mod.rs"]
mod support;

use serde_json::{Value, json};

use self::support::{
    Collector, Outcome, Process, Proxy, Raw, Server, natsleuth, project_text, wait_until,
};

/// So that a busy machine does not make a proxy look silent.
const PATIENT: [&str; 2] = ["--max-delay", "50s"];

/// Makes a mistake that is diagnosed at once, and that `stream` tells from all others.
async fn misstep(client: &mut Raw, stream: &str) {
    client.create_stream(stream, json!({})).await;
    client.request(stream, &[("Nats-Rollup", "sub")], "").await;
}

fn missteps(outcome: &Outcome) -> Vec<&str> {
    let found = outcome.of_rule("rollup-rejected").into_iter();
    found.map(|it| it["facts"]["stream"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn diagnoses_the_page_and_the_metrics_name_each_clients_proxy() {
    let server = Server::start();
    let collector = Collector::start(&server.url(), &PATIENT);
    let proxies = ["pod-a", "pod-b"].map(|it| Proxy::builder(server.addr()).reporting(&server, it));
    let _idle = proxies[0].raw("idle").await;
    misstep(&mut proxies[1].raw("checkout").await, "ORDERS").await;

    let diagnosis = collector.expect(|it| it.rule() == "rollup-rejected");
    assert_eq!([&diagnosis["instance"], &diagnosis["client"]["instance"]], ["pod-b"; 2]);
    let clients: Value = serde_json::from_str(&collector.get("/api/clients")).unwrap();
    let idle = clients["listed"].as_array().unwrap().iter().find(|it| it["name"] == "idle");
    assert_eq!(idle.unwrap()["instance"], "pod-a", "{clients}");
    collector.expect_above("collect_proxies{state=\"reporting\"}", 1).await;
    collector.expect_above("diagnoses_total{rule=\"rollup-rejected\"", 0).await;
    let manual = project_text("docs/metrics.md");
    for family in
        collector.get("/metrics").lines().filter_map(|it| it.strip_prefix("# TYPE natsleuth_"))
    {
        assert!(
            manual.contains(family.split(' ').next().unwrap()),
            "{family} is not in the manual"
        );
    }

    let streams =
        &server.monitor("jsz?streams=1&config=1").unwrap()["account_details"][0]["stream_detail"];
    let records = streams.as_array().unwrap().iter().find(|it| it["name"] == "NATSLEUTH_RECORDS");
    let config = &records.unwrap()["config"];
    assert!(
        config["max_age"].as_i64() > Some(0) && config["max_bytes"].as_i64() > Some(0),
        "{config}"
    );
}

#[test]
fn a_command_that_has_ended_is_collected_afterwards() {
    let server = Server::start();
    let script = r#"until [ -e "$0" ]; do sleep 0.05; done
        exec 3<>"/dev/tcp/127.0.0.1/${NATS_URL##*:}"
        printf 'CONNECT {"name":"script"}\r\nSUB a..b 1\r\n' >&3; grep -q ERR <&3
        printf 'NONSENSE\r\n' >&3; cat <&3 >/dev/null"#;
    let mut run = natsleuth();
    run.args(["run", "--upstream", &server.url(), "--report-to", &server.url()]);
    let folder = tempfile::tempdir().unwrap();
    let go = folder.path().join("go");
    let mut run =
        Process::spawn(run.args(["--instance", "job", "--", "bash", "-c", script]).arg(&go));
    assert!(run.logs("report: reporting to"), "{run}");
    std::fs::write(go, "").unwrap();
    run.wait().assert_success();

    let collector = Collector::start(&server.url(), &[]);
    let diagnosis = collector.expect(|it| it.rule() == "server-error");
    assert_eq!([&diagnosis["client"]["name"], &diagnosis["instance"]], ["script", "job"]);
    assert!(collector.stop().stderr.contains("could not be parsed and masked"));
}

#[tokio::test]
async fn failed_dials_reach_the_collector() {
    let (bus, mut server) = (Server::start(), Server::builder().without_jetstream().start());
    let collector = Collector::start(&bus.url(), &PATIENT);
    let proxy = Proxy::builder(server.addr()).reporting(&bus, "pod");
    let mut client = proxy.raw("checkout").await;
    server.kill();
    while client.line().await.is_some() {}
    let _turned_away = tokio::net::TcpStream::connect(proxy.addr()).await.unwrap();

    let address = server.addr().to_string();
    collector.expect(|it| it.rule() == "upstream-unreachable" && it["facts"]["address"] == address);
    let closer = wait_until(|| {
        collector.get("/api/clients").contains(r#""closed_by":"server""#).then_some(())
    });
    assert!(closer.is_some(), "{}", collector.get("/api/clients"));
}

#[tokio::test]
async fn its_own_traffic_is_not_analysed_when_it_passes_a_proxy() {
    let server = Server::start();
    let front = Proxy::builder(server.addr()).reporting(&server, "front");
    let behind = Proxy::builder(server.addr()).flag("--report-to", front.url()).start();
    behind.expect_log("report: reporting to").await;
    let collector = Collector::start(&front.url(), &PATIENT);
    misstep(&mut behind.raw("checkout").await, "ORDERS").await;
    collector.expect(|it| it.rule() == "rollup-rejected");

    let flows = collector.get("/api/consumers") + &collector.get("/api/flows");
    assert!(
        flows.contains("checkout") && !flows.to_uppercase().contains("NATSLEUTH_RECORDS"),
        "{flows}"
    );
    let outcome = front.stop();
    assert!(outcome.diagnoses.is_empty() && !outcome.stderr.contains("NATSLEUTH_"), "{outcome}");
}

#[tokio::test]
async fn two_collectors_share_the_accounts() {
    let accounts = ["A", "B", "C", "D"];
    let block = accounts
        .map(|it| format!("{it} {{jetstream: enabled, users: [{{user: {it}, password: pw}}]}}"));
    let server = Server::builder().config(format!("accounts {{\n{}\n}}", block.join("\n"))).start();
    let bus = Server::start();
    let collectors = ["1/2", "2/2"]
        .map(|it| Collector::start(&bus.url(), &[&PATIENT[..], &["--share", it]].concat()));
    let proxy = Proxy::builder(server.addr()).reporting(&bus, "pod");
    for account in accounts {
        let mut client = Raw::connect(proxy.addr(), json!({"user": account, "pass": "pw"})).await;
        misstep(&mut client, account).await;
    }
    proxy.stop();

    let outcomes = collectors.map(Collector::stop);
    let shares = outcomes.each_ref().map(missteps);
    let mut all = shares.concat();
    all.sort_unstable();
    assert!(all == accounts && shares.iter().all(|share| !share.is_empty()), "{shares:?}");
}

#[tokio::test]
async fn a_bus_that_cannot_serve_is_named_and_traffic_goes_on() {
    let server = Server::builder().without_jetstream().start();
    let proxy = Proxy::builder(server.addr()).flag("--report-to", server.url()).start();
    proxy.raw("checkout").await.flush().await;
    proxy.expect_log("cannot find or create the stream NATSLEUTH_RECORDS").await;
    assert!(proxy.stop().assert_success().stderr.contains("was not reported"));
}

#[tokio::test]
async fn a_handshake_that_fails_at_a_proxy_reaches_the_collector() {
    let server = Server::start();
    let collector = Collector::start(&server.url(), &PATIENT);
    let proxy = Proxy::builder(format!("tls://{}", server.addr())).reporting(&server, "pod");
    let _client = tokio::net::TcpStream::connect(proxy.addr()).await.unwrap();
    let own = proxy.expect_where("tls-failed", |it| it.rule() == "tls-failed").await;
    assert_eq!(collector.expect(|it| it.rule() == "tls-failed")["cause"], own["cause"]);
}

#[tokio::test]
async fn the_permissions_in_the_manual_are_enough() {
    let manual = project_text("docs/collect.md");
    let allowed = |who: &str| {
        let rows = manual.lines().filter(|it| it.starts_with("| Both |") || it.starts_with(who));
        json!(Vec::from_iter(rows.flat_map(|row| row.split('`').skip(1).step_by(2))))
    };
    let users = [("proxy", "| A proxy |"), ("collector", "| A collector |")].map(|(user, row)| {
        json!({"user": user, "password": "pw", "permissions": {"publish": allowed(row), "subscribe": "_INBOX.>"}})
    });
    let bus =
        Server::builder().config(format!("authorization {{users: {}}}", json!(users))).start();
    let url = |user| format!("nats://{user}:pw@{}", bus.addr());
    let (server, collector) = (Server::start(), Collector::start(&url("collector"), &PATIENT));
    let proxy = Proxy::builder(server.addr()).flag("--report-to", url("proxy")).start();
    proxy.expect_log("report: reporting to").await;
    misstep(&mut proxy.raw("checkout").await, "ORDERS").await;
    collector.expect(|it| it.rule() == "rollup-rejected");
    assert!(!bus.log().contains("Violation"), "{}", bus.log());

    let swapped = Proxy::builder(server.addr()).flag("--report-to", url("collector")).start();
    swapped.expect_log("Permissions Violation for Publish").await;
}
