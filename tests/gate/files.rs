//! No output replaces an input or another output, and a failed run changes no file.

use std::fs::File;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use super::*;

fn contents(project: &Project) -> Vec<(PathBuf, Option<Vec<u8>>)> {
    support::files_in(project.0.path())
        .into_iter()
        .map(|it| (it.clone(), fs::read(it).ok()))
        .collect()
}

fn with_capture() -> Project {
    let project = Project::new();
    project.write("in.pcap", fs::read(fixture(FAULTY)).unwrap());
    project
}

#[test]
fn an_output_replaces_no_input_and_no_other_output() {
    let (server, project) = (Server::start(), with_capture());
    let at = |name| project.0.path().join(name);
    for name in ["input", "set-00002.pcapng"] {
        project.write(name, "# kept");
    }
    project.write("context.json", r#"{"creds": "input"}"#);
    symlink("input", at("soft")).unwrap();
    symlink("free", at("dangling")).unwrap();
    fs::hard_link(at("input"), at("hard")).unwrap();
    fs::create_dir(at("sub")).unwrap();
    let before = contents(&project);
    for words in [
        "analyze in.pcap --config input --html soft",
        "analyze in.pcap --known input --summary-json hard",
        "analyze in.pcap --keylog soft --junit sub/../input",
        "analyze in.pcap --baseline input --junit input",
        "analyze in.pcap --config input --baseline hard --update-baseline",
        "analyze in.pcap --html free --summary-json ./free",
        "analyze in.pcap --html dangling --junit free",
        "analyze - --html input",
        "trace in.pcap --config input --summary-json input",
        "redact in.pcap hard --keylog input --overwrite",
        "redact - input --overwrite",
        "replay in.pcap --known input --minimize soft --overwrite",
        "run --upstream URL --tls-cert soft --tls-key soft --capture input --overwrite true",
        "run --upstream URL --lookup URL --lookup-creds input --junit input true",
        "run --upstream URL --lookup-context context.json --junit input true",
        "run --upstream URL --capture free --summary-json free true",
        "run --upstream URL --junit input ./input",
        "run --upstream URL --capture set.pcapng --capture-file-size 1MB --overwrite --config set-00002.pcapng true",
    ] {
        let mut command = project.command(&words.replace("URL", &server.url()));
        assert_ends(
            &Outcome::of(command.stdin(File::open(at("input")).unwrap())),
            2,
            "would overwrite",
        );
        assert!(contents(&project) == before, "{words}");
    }
}

#[test]
fn a_failed_run_leaves_no_file_and_keeps_an_older_one() {
    let (server, project) = (Server::start(), with_capture());
    project.write("older", "older");
    project.write("older-00003", "older");
    let before = contents(&project);
    for words in [
        "analyze absent.pcap --html OUT",
        "analyze absent.pcap --summary-json OUT",
        "analyze absent.pcap --junit OUT",
        "analyze in.pcap --summary-json OUT --html absent/report.html",
        "run --upstream URL --capture OUT --overwrite ./absent",
        "run --upstream URL --capture OUT --capture-file-size 1MB --overwrite ./absent",
        "FULL analyze in.pcap --html OUT",
        "FULL redact in.pcap OUT --overwrite",
    ] {
        for output in ["older", "fresh"] {
            let words = words.replace("OUT", output).replace("URL", &server.url());
            let limit = if words.starts_with("FULL") { "ulimit -f 1 &&" } else { "" };
            let script = format!("{limit} exec \"$0\" {}", words.trim_start_matches("FULL"));
            let mut command = support::isolated(Command::new("sh"));
            let outcome = Outcome::of(
                command.args(["-c", &script]).arg(support::binary()).current_dir(&project.0),
            );
            assert!(
                !outcome.status.success() && contents(&project) == before,
                "{words}: {outcome}"
            );
        }
    }
}

#[test]
fn a_replaced_file_keeps_its_link_and_its_mode() {
    let project = with_capture();
    let (file, link) = (project.0.path().join("file"), project.0.path().join("link"));
    project.write("file", "older");
    fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    symlink("file", &link).unwrap();
    project.analyze(FAULTY, "--summary-json link").assert_success();
    assert!(link.is_symlink() && project.read("file").starts_with(r#"{"schema""#));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn standard_output_takes_reports_as_a_pipe_and_as_a_file() {
    let project = with_capture();
    let mut command =
        project.command("analyze in.pcap --summary-json /dev/stdout --junit /dev/stdout");
    let piped = Outcome::of(&mut command);
    for part in ["error[immutable-stream-field]", r#"{"schema""#, "</testsuites>"] {
        assert!(piped.assert_success().stdout.contains(part), "{piped}");
    }
    Outcome::of(command.stdout(File::create(project.0.path().join("log")).unwrap()))
        .assert_success();
    assert_eq!(project.read("log"), piped.stdout);
}

#[test]
fn a_report_is_written_though_the_command_removes_its_folder() {
    let (server, project) = (Server::start(), Project::new());
    fs::create_dir_all(project.0.path().join("target/reports")).unwrap();
    let mut run = project.run(&server, "--junit target/reports/n.xml", "rm -r target; exit 7");
    assert_ends(&Outcome::of(&mut run), 7, "");
    assert!(project.read("target/reports/n.xml").contains("<failure"));
}
