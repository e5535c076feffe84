//! Signals and resource limits neither end the process nor keep it from its job.

mod support;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use support::{Outcome, Proxy, Raw, Server, Signal, binary, eventually, files_in, fixture};
use tempfile::tempdir;

/// The binary, under the shell's `ulimit` with these arguments.
fn limited(ulimit: &str) -> Command {
    let mut command = support::isolated(Command::new("sh"));
    command.args(["-c", &format!("ulimit {ulimit} && exec \"$0\" \"$@\"")]).arg(binary());
    command
}

async fn misconfigure(client: &mut Raw, stream: &str) {
    let config =
        json!({"name": stream, "max_age": 1_000_000_000, "duplicate_window": 9_000_000_000_u64});
    assert_ne!(client.api(&format!("STREAM.CREATE.{stream}"), config).await["error"], Value::Null);
}

async fn expect_stream(proxy: &Proxy, stream: &str) -> support::Diagnosis {
    proxy.expect_where(stream, |diagnosis| diagnosis["facts"]["stream"] == stream).await
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_file_size_limit_costs_the_files_and_not_the_traffic() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let (server, folder) = (Server::start(), tempdir().unwrap());
    let capture = folder.path().join("all.pcapng");
    let builder = Proxy::builder(server.addr()).flag("--capture", &capture);
    let proxy = builder.flag("--flight-recorder", folder.path()).start();
    let limit = Rlimit { current: Some(64 << 10), maximum: Some(64 << 10) };
    prlimit(Pid::from_raw(proxy.pid() as i32), Resource::Fsize, limit).unwrap();

    let mut client = proxy.raw("checkout").await;
    client.publish("filler", &[], vec![b'x'; 200_000]).await;
    proxy.expect_log("File too large").await;
    proxy.signal(Signal::USR1);
    proxy.expect_log("the flight recorder lost a file").await;
    client.flush().await;
    let outcome = proxy.stop();
    assert!(outcome.assert_success().stderr.contains("the capture is incomplete"), "{outcome}");
    assert_eq!(files_in(folder.path()), [capture.as_path()]);
    assert!(!support::analyze(capture).assert_success().stderr.contains("cut off"));
}

#[test]
fn the_file_size_limit_is_an_error_for_a_command_that_writes_a_file() {
    let folder = tempdir().unwrap();
    for arguments in [&["redact"][..], &["analyze", "--html"], &["analyze", "--summary-json"]] {
        let mut command = limited("-f 0");
        command.arg(arguments[0]).arg(fixture("stream-create-collides")).args(&arguments[1..]);
        let outcome = Outcome::of(command.arg(folder.path().join(arguments.concat())));
        assert_eq!(outcome.status.code(), Some(2), "{outcome}");
        assert!(outcome.stderr.contains("File too large"), "{outcome}");
    }
}

async fn reload(proxy: &Proxy, file: &Path, text: &str, logged: &str) {
    let before = proxy.stderr().matches(logged).count();
    fs::write(file, text).unwrap();
    proxy.signal(Signal::HUP);
    let done = eventually(async || (proxy.stderr().matches(logged).count() > before).then_some(()));
    assert!(done.await.is_some(), "no {logged:?} in {}", proxy.stderr());
}

#[tokio::test]
async fn a_hangup_reloads_the_ignores_unless_the_file_is_bad() {
    let (server, folder) = (Server::start(), tempdir().unwrap());
    let file = folder.path().join("natsleuth.toml");
    fs::write(&file, "[[ignore]]\nstream = 'A'").unwrap();
    let builder = Proxy::builder(server.addr()).flag("--ignore", "no-responders");
    let proxy = builder.flag("--config", &file).start();
    let mut client = proxy.raw("checkout").await;

    reload(&proxy, &file, "[[ignore]]\nstream = 'B'", "reloaded").await;
    reload(&proxy, &file, "[[ignore]]\nsteam = 'A'", "line 2: unknown key `steam`").await;
    client.request("nobody", &[], "").await;
    for stream in ["B", "A"] {
        misconfigure(&mut client, stream).await;
    }
    expect_stream(&proxy, "A").await;
    let outcome = proxy.stop();
    assert_eq!(outcome.assert_success().diagnoses.len(), 1, "{outcome}");
    assert!(outcome.stderr.contains("2 findings ignored"), "{outcome}");
}

#[tokio::test]
async fn a_hangup_reloads_the_thresholds_of_open_connections() {
    let (server, folder) = (Server::start(), tempdir().unwrap());
    let file = folder.path().join("natsleuth.toml");
    fs::write(&file, "[thresholds]\nrequest_timeout = '1h'").unwrap();
    let proxy = Proxy::builder(server.addr()).flag("--config", &file).start();
    let (mut caller, mut silent) = (proxy.raw("caller").await, proxy.raw("silent").await);
    silent.subscribe("prices").await;
    silent.flush().await;

    reload(&proxy, &file, "[thresholds]\nrequest_timeout = '200ms'", "reloaded").await;
    let inbox = caller.inbox().await;
    caller.publish(&format!("prices {inbox}"), &[], "").await;
    proxy.expect("request-unanswered", "responder-silent").await;
}

#[tokio::test]
async fn a_hangup_does_not_end_a_proxy_that_has_no_configuration() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let mut client = proxy.raw("checkout").await;
    proxy.signal(Signal::HUP);
    proxy.expect_log("--config").await;
    client.flush().await;
    proxy.stop().assert_success();
}

#[tokio::test]
async fn a_storm_of_dump_requests_leaves_room_for_incidents() {
    let (server, folder) = (Server::start(), tempdir().unwrap());
    let builder = Proxy::builder(server.addr()).flag("--flight-recorder", folder.path());
    let proxy = builder.flag("--flight-files", "2").start();
    let mut client = proxy.raw("checkout").await;
    misconfigure(&mut client, "A").await;
    let diagnosis = expect_stream(&proxy, "A").await;
    let incident = Path::new(diagnosis["recording"].as_str().unwrap());

    let (started, mut signals) = (std::time::Instant::now(), 0);
    while !incident.exists() || signals < 100 {
        assert!(started.elapsed() < support::PATIENCE, "{}", proxy.stderr());
        proxy.signal(Signal::USR1);
        signals += 1;
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    // The last request is still honoured, by the dump at the exit.
    let outcome = proxy.stop();
    let dumps = outcome.assert_success().stderr.matches("-dump.pcapng").count() as u64;
    assert!((2..=2 + started.elapsed().as_secs() / 5).contains(&dumps), "{outcome}");
    assert!(incident.exists() && files_in(folder.path()).len() == 2, "{outcome}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_huge_known_file_is_refused_in_bounded_memory() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("known.json");
    // As a tree, these numbers would take 430 MB.
    let numbers = format!("[{}0]", "0,".repeat(6_000_000));
    let subjects = format!(r#"{{"config":{{"name":"A","subjects":["{}"]}}}}"#, "a".repeat(200_000));
    for (text, cause) in [
        (numbers.clone(), "expected a stream or a consumer"),
        (format!(r#"{{"config":{{"name":"A","x":{numbers}}}}}"#), "is above 256 KiB"),
        (subjects.repeat(130), "24 MiB of them"),
        (r#"{"config":{"name":"A"}}"#.repeat(100_001), "more than 100000 configurations"),
        ("[".repeat(100_000) + &"]".repeat(100_000), "nested too deeply"),
    ] {
        fs::write(&file, text).unwrap();
        let mut command = limited("-d 262144");
        command.arg("analyze").arg(fixture("stream-create-collides")).arg("--known").arg(&file);
        let outcome = Outcome::of(&mut command);
        assert!(outcome.status.code() == Some(2) && outcome.stderr.contains(cause), "{outcome}");
    }
}
