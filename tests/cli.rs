//! The commands as a user meets them: output, exit codes, signals, and readers that misbehave.

mod support;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use support::{Outcome, Process, Proxy, Raw, Server, Signal, fixture, natsleuth, wait_until};
use tempfile::TempDir;

/// A recording with two errors: one on the stream ORDERS, one on EU.
const FAULTY: &str = "stream-create-collides";
const HEALTHY: &str = "healthy-publisher-and-monitor";

fn analyze(capture: impl AsRef<Path>, flags: &[&str]) -> Outcome {
    Outcome::of(natsleuth().arg("analyze").arg(capture.as_ref()).args(flags))
}

fn streams(outcome: &Outcome) -> Vec<&str> {
    outcome.diagnoses.iter().map(|it| it["facts"]["stream"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_ends(outcome: &Outcome, code: i32, log: &str) {
    assert!(outcome.status.code() == Some(code) && outcome.stderr.contains(log), "{outcome}");
}

fn file(folder: &TempDir, bytes: impl AsRef<[u8]>) -> String {
    let path = folder.path().join("file");
    fs::write(&path, bytes).unwrap();
    path.to_str().unwrap().to_owned()
}

/// Has the server refuse the same request again and again.
async fn make_mistakes(client: &mut Raw, count: usize) {
    for _ in 0..count {
        let reply = client.api("STREAM.CREATE.A", json!({"name": "B"})).await;
        assert_eq!(reply["error"]["err_code"], 10056);
    }
}

/// A pipe that takes no more for as long as its reader is kept.
fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    while writer.write(b"x").is_ok() {}
    rustix::io::ioctl_fionbio(&writer, false).unwrap();
    (reader, writer)
}

#[test]
fn a_result_file_never_replaces_a_capture_nor_is_emptied_by_a_failed_run() {
    let folder = TempDir::new().unwrap();
    let (capture, summary) = (folder.path().join("other.pcap"), folder.path().join("summary.json"));
    fs::copy(fixture(FAULTY), &capture).unwrap();
    for flag in ["--summary-json", "--html"] {
        assert_ends(
            &analyze(fixture(HEALTHY), &[flag, capture.to_str().unwrap()]),
            2,
            "would overwrite",
        );
    }
    assert_eq!(fs::read(capture).unwrap(), fs::read(fixture(FAULTY)).unwrap());

    fs::write(&summary, "earlier").unwrap();
    let missing = folder.path().join("missing.pcap");
    assert_ends(
        &analyze(missing, &["--summary-json", summary.to_str().unwrap()]),
        2,
        "missing.pcap",
    );
    assert_eq!(fs::read_to_string(summary).unwrap(), "earlier");
}

#[test]
fn variables_set_flags_unless_they_are_empty() {
    let variables =
        [("NATSLEUTH_FAIL_ON", "error"), ("NATSLEUTH_CONFIG", ""), ("NATSLEUTH_FORMAT", "")];
    let outcome = Outcome::of(natsleuth().envs(variables).arg("analyze").arg(fixture(FAULTY)));
    assert_ends(&outcome, 1, "--fail-on error");
}

#[test]
fn findings_set_the_exit_code_only_when_asked() {
    assert_ends(&analyze(fixture(FAULTY), &[]), 0, "found 1 error, 1 notice");
    assert_ends(&analyze(fixture(FAULTY), &["--fail-on", "warning"]), 1, "--fail-on warning");
    assert_ends(&analyze(fixture(HEALTHY), &["--fail-on", "warning"]), 0, "found no problems");
    let ignoring = ["--fail-on", "error", "--ignore", "immutable-stream-field"];
    assert_ends(&analyze(fixture(FAULTY), &ignoring), 0, "2 findings ignored");
}

#[test]
fn a_bad_file_or_flag_exits_with_2_and_names_the_cause() {
    let folder = TempDir::new().unwrap();
    let text = file(&folder, "this is no capture, and no configuration");
    assert_ends(&analyze("absent.pcap", &[]), 2, "cannot read absent.pcap");
    assert_ends(&analyze(&text, &[]), 2, "is not a pcap or pcapng capture");
    assert_ends(&analyze(fixture(FAULTY), &["--config", &text]), 2, "line 1");
    assert_ends(&analyze(fixture(FAULTY), &["--known", &text]), 2, "nats stream info --json");
    assert_ends(&analyze(fixture(FAULTY), &["--ignore", "api-eror"]), 2, "mean `api-error`?");
}

#[test]
fn a_usage_error_does_not_quote_a_password() {
    let url = "nats://app:s3cret@127.0.0.1:1";
    for args in
        [&["proxy", "--listen", url][..], &["proxy", "--http", url], &["proxy", url], &[url]]
    {
        let outcome = Outcome::of(natsleuth().args(args));
        assert_ends(&outcome, 2, "***@127.0.0.1:1");
        assert!(!outcome.stderr.contains("s3cret"), "{outcome}");
    }
}

#[test]
fn a_capture_without_nats_is_no_clean_bill_of_health() {
    let folder = TempDir::new().unwrap();
    let header_only = file(&folder, &fs::read(fixture(HEALTHY)).unwrap()[..24]);
    let outcome = analyze(header_only, &[]);
    assert_ends(&outcome, 0, "no NATS traffic was found");
    assert!(!outcome.stderr.contains("no problems"), "{outcome}");
}

#[test]
fn a_capture_that_is_cut_off_says_so_in_its_verdict() {
    let (folder, whole) = (TempDir::new().unwrap(), fs::read(fixture(HEALTHY)).unwrap());
    let outcome = analyze(file(&folder, &whole[..whole.len() - 10]), &[]);
    assert_ends(&outcome, 0, "is cut off at offset");
    assert!(outcome.stderr.contains("in what it could read"), "{outcome}");
}

#[test]
fn standard_input_gives_what_the_file_gives() {
    let input = File::open(fixture(FAULTY)).unwrap();
    let piped = Outcome::of(natsleuth().args(["analyze", "-"]).stdin(input));
    assert!(piped.stdout.contains("error[immutable-stream-field]"), "{piped}");
    assert_eq!(piped.stdout, analyze(fixture(FAULTY), &[]).stdout);
}

#[test]
fn colour_is_for_terminals_or_on_demand() {
    assert!(!analyze(fixture(FAULTY), &[]).to_string().contains('\x1b'));
    let forced =
        Outcome::of(natsleuth().env("CLICOLOR_FORCE", "1").arg("analyze").arg(fixture(FAULTY)));
    assert!(forced.stdout.contains('\x1b'), "{forced}");
}

#[test]
fn a_configuration_saved_on_windows_works() {
    let text = "\u{feff}[[ignore]]\r\nstream = \"EU\"\r\n";
    let folder = TempDir::new().unwrap();
    let config = file(&folder, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    let outcome = analyze(fixture(FAULTY), &["--format", "json", "--config", &config]);
    assert_eq!(streams(&outcome), ["ORDERS"]);
}

#[test]
fn a_known_file_supplies_what_the_capture_lacks() {
    let config = json!({"durable_name": "replay", "deliver_policy": "by_start_sequence", "opt_start_seq": 2, "ack_policy": "explicit"});
    let consumer = json!({"stream_name": "ORDERS", "name": "replay", "config": config});
    let stream = json!({"config": {"name": "ORDERS", "subjects": ["orders.>"]}});
    let folder = TempDir::new().unwrap();
    let known = file(&folder, format!("{stream:#}\n{consumer:#}\n"));
    for (flags, current) in [(&[][..], Value::Null), (&["--known", &known], json!(2))] {
        let flags = [flags, &["--format", "json"]].concat();
        let outcome = analyze(fixture("consumer-old-config-unseen"), &flags);
        let diagnosis = outcome.expect("immutable-consumer-field", "start-position-changed");
        diagnosis.assert_facts(json!({"current": current, "requested": 5}));
    }
}

#[test]
fn trace_shows_a_diagnosis_right_after_the_reply_that_caused_it() {
    let flags = ["--errors", "--stream", "EU", "--format", "json"];
    let outcome = Outcome::of(natsleuth().arg("trace").arg(fixture(FAULTY)).args(flags));
    let lines: Vec<Value> = outcome.stdout.lines().map(|it| it.parse().unwrap()).collect();
    let [request, reply, diagnosis] = &lines[..] else { panic!("{outcome}") };
    assert_eq!(request["subject"], "$JS.API.STREAM.CREATE.EU");
    assert_eq!(reply["answers"]["time"], request["time"]);
    assert_eq!(diagnosis["server_error"]["err_code"], reply["error"]["err_code"]);
    assert!(request.get("payload").is_none());
}

#[test]
fn explain_and_completions_answer_on_standard_output() {
    let explained = Outcome::of(natsleuth().args(["explain", "-ERR", "'Slow Consumer'"]));
    assert!(explained.assert_success().stdout.contains("slow-consumer"), "{explained}");
    assert_ends(&Outcome::of(natsleuth().args(["explain", "api-eror"])), 2, "mean `api-error`?");
    let script = Outcome::of(natsleuth().args(["completions", "bash"]));
    assert!(script.assert_success().stdout.contains("--fail-on"), "{script}");
}

#[tokio::test]
async fn either_signal_prints_what_was_folded_and_a_summary() {
    let server = Server::start();
    for signal in [Signal::INT, Signal::TERM] {
        let proxy = Proxy::builder(server.addr()).env("NATSLEUTH_INSTANCE", "edge-1").start();
        let mut client = proxy.raw("shop").await;
        make_mistakes(&mut client, 30).await;
        proxy.signal(signal);
        let outcome = proxy.wait();
        assert_ends(&outcome, 0, "found 30 errors");
        let counts = outcome.diagnoses.iter().map(|it| it["count"].as_u64().unwrap());
        assert_eq!(counts.sum::<u64>(), 30);
        assert!(outcome.diagnoses.len() < 10, "{outcome}");
        assert!(outcome.diagnoses.iter().all(|it| it["instance"] == "edge-1"), "{outcome}");
    }
}

#[tokio::test]
async fn a_blocked_or_closed_standard_output_delays_neither_traffic_nor_the_exit() {
    let server = Server::start();
    let (_unread, blocked) = full_pipe();
    let (_, closed) = io::pipe().unwrap();
    for (stdout, state) in [(blocked, "blocked"), (closed, "closed")] {
        let proxy = Proxy::builder(server.addr()).stdout(stdout).flag("--trace", ">").start();
        make_mistakes(&mut proxy.raw("shop").await, 2000).await;
        let outcome = proxy.stop();
        assert_ends(&outcome, 0, &format!("standard output is {state}"));
        assert_ends(&outcome, 0, "found 2,000 errors");
    }
}

#[tokio::test]
async fn a_blocked_standard_error_delays_neither_traffic_nor_the_exit() {
    let server = Server::start();
    // The proxy cannot say which port it has, so the command does.
    let script = "echo $NATS_URL; read -r _";
    let (_unread, blocked) = full_pipe();
    let mut command = run(&server, &["--fail-on", "error"], script);
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(blocked).spawn();
    let mut child = child.unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let address = lines.next().unwrap().unwrap().replace("nats://", "").parse().unwrap();

    make_mistakes(&mut Raw::connect(address, json!({})).await, 100).await;
    writeln!(child.stdin.take().unwrap()).unwrap();
    assert!(wait_until(|| child.try_wait().unwrap()).is_some(), "it did not exit");
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[tokio::test]
async fn a_live_trace_lists_one_application_and_no_secret() {
    let server = Server::builder().config("authorization { token: hunter2 }").start();
    let flags = ["--trace", ">", "--trace-client", "shop", "--trace-payloads"];
    let proxy = Proxy::builder(server.addr()).human().args(flags).start();
    for name in ["shop", "other"] {
        let mut client =
            Raw::connect(proxy.addr(), json!({"name": name, "auth_token": "hunter2"})).await;
        client.publish("orders.new", &[("Nats-Msg-Id", "7")], format!("from {name}")).await;
        client.flush().await;
    }
    let outcome = proxy.stop();
    assert!(outcome.stdout.contains("shop -> PUB orders.new size=9 [Nats-Msg-Id: 7]"), "{outcome}");
    assert!(outcome.stdout.contains("| from shop"), "{outcome}");
    assert!(
        !outcome.stdout.contains("other") && !outcome.to_string().contains("hunter2"),
        "{outcome}"
    );
}

fn run(server: &Server, flags: &[&str], script: &str) -> Command {
    let mut command = natsleuth();
    command
        .args(["run", "--upstream", &server.url()])
        .args(flags)
        .args(["--", "bash", "-c", script]);
    command
}

/// A client in bash, which gets one JetStream error.
const MISUSE: &str = r#"
    exec 3<>"/dev/tcp/127.0.0.1/${NATS_URL##*:}"
    printf 'CONNECT {"verbose":false}\r\nSUB in 1\r\nPUB $JS.API.STREAM.CREATE.A in 12\r\n{"name":"B"}\r\n' >&3
    while read -r line <&3; do [[ $line == *err_code* ]] && break; done
    echo finished
"#;

#[test]
fn run_fails_on_misuse_and_a_failing_command_wins() {
    let server = Server::start();
    let gate = ["--fail-on", "error"];
    assert_ends(&Outcome::of(&mut run(&server, &[], MISUSE)), 0, "found 1 error");
    assert_ends(&Outcome::of(&mut run(&server, &gate, MISUSE)), 1, "--fail-on error");
    assert_ends(&Outcome::of(&mut run(&server, &gate, &format!("{MISUSE} exit 7"))), 7, "1 error");
    assert_ends(&Outcome::of(&mut run(&server, &gate, "true")), 0, "read NATS_URL");
    let absent = ["run", "--upstream", &server.url(), "--", "./absent"];
    assert_ends(&Outcome::of(natsleuth().args(absent)), 127, "cannot run ./absent");
}

#[test]
fn run_keeps_the_command_out_of_its_json() {
    let server = Server::start();
    let outcome = Outcome::of(&mut run(&server, &["--format", "json"], MISUSE));
    assert_eq!(outcome.assert_only(&["api-error"]).diagnoses.len(), 1);
    assert_ends(&outcome, 0, "finished");
}

#[test]
fn run_forwards_signals() {
    let server = Server::start();
    let trapping =
        "trap 'exit 41' INT; trap 'exit 42' TERM; echo ready >&2; while sleep 0.05; do :; done";
    let dying = "echo ready >&2; exec sleep 600";
    for (script, signal, code) in
        [(trapping, Signal::INT, 41), (trapping, Signal::TERM, 42), (dying, Signal::HUP, 129)]
    {
        // Out of the foreground of the terminal that the tests may run in.
        let mut process = Process::spawn(run(&server, &[], script).process_group(0));
        assert!(process.logs("ready"), "{process}");
        process.signal(signal);
        assert_ends(&process.wait(), code, "nothing was checked");
    }
}
