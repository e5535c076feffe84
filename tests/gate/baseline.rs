//! `--baseline` and `--update-baseline`.

use std::collections::BTreeSet;

use super::*;

const CHECK: &str = "--baseline known";
const UPDATE: &str = "--baseline known --update-baseline";

fn entries(project: &Project) -> Vec<String> {
    let text = project.read("known");
    text.lines().filter(|line| line.contains('/')).map(Into::into).collect()
}

#[test]
fn only_what_is_new_fails_whatever_names_are_generated() {
    let (server, project) = (Server::start(), Project::new());
    let suite = |flags, clients: &[_]| Outcome::of(&mut project.suite(&server, flags, clients));
    let first = [(
        "api-7d9c8b6f54-x2k9p",
        long_window("ORDERS_Zr4kT0qWm1xYb7Lc9sVd2e") + &long_window("T_17"),
    )];
    assert_ends(&suite(UPDATE, &first), 0, "wrote 2 findings");
    let written = project.read("known");

    let (pod, orders) = ("api-5b6c7d8f9-zzwpt", long_window("ORDERS_GhTxKqLmZpWvRnYbDcFsJa"));
    let second = [(pod, long_window("T_4") + &long_window("T_5") + &orders)];
    assert_ends(&suite(CHECK, &second), 0, "baseline: 2 known, 0 new, 0 gone");
    suite(UPDATE, &second).assert_success();
    assert_eq!(project.read("known"), written);

    let other_cause = create("T_6", json!({"num_replicas": 3}));
    let third = [(pod, other_cause + &long_window("PAYMENTS_Zr4kT0qWm1xYb7Lc9sVd2e") + &orders)];
    let outcome = suite(CHECK, &third);
    assert_ends(&outcome, 1, "baseline: 1 known, 2 new, 1 gone");
    let (new, gone) = outcome.stderr.split_once("no longer occurring").unwrap();
    assert!(new.contains("stream=PAYMENTS_{id}") && gone.contains("stream=T_{id}"), "{outcome}");
    assert_eq!(project.read("known"), written);
}

#[test]
fn folded_findings_count() {
    let (server, project) = (Server::start(), Project::new());
    let names =
        ('K'..='T').flat_map(|first| ('K'..='T').map(move |second| format!("{first}{second}")));
    let clients = [("app", String::from_iter(names.map(|name| long_window(&name))))];
    Outcome::of(&mut project.suite(&server, UPDATE, &clients)).assert_success();
    assert_eq!(entries(&project).len(), 100);
}

#[test]
fn hidden_findings_count_and_a_severity_that_rises_is_new() {
    let project = Project::new();
    project
        .analyze("stan-ack-before-work", &format!("{UPDATE} --min-severity error"))
        .assert_success();
    let written = project.read("known");
    assert!(written.contains("warning redelivery/") && !written.contains("undecided"), "{written}");

    project.write("known", written.replace("warning ", "info "));
    let check = |flags| project.analyze("stan-ack-before-work", &format!("{CHECK} {flags}"));
    assert_ends(&check("--min-severity error"), 1, "(known only as info)");
    assert_ends(&check("--fail-on error"), 0, "new, but below --fail-on");
}

#[test]
fn an_update_keeps_comments_and_drops_what_is_gone() {
    let project = Project::new();
    project.analyze(FAULTY, UPDATE).assert_success();
    let [entry] = &entries(&project)[..] else { panic!("{}", project.read("known")) };
    let kept = format!("# ours\nnatsleuth-baseline 1\n\n# until the migration\n{entry}\n");
    let saved = format!("\u{feff}{kept}# fixed\nerror a-rule/a-cause stream=\"A B\"\n{entry}\n")
        .replace('\n', "\r\n");
    project.write("known", Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_ends(&project.analyze(FAULTY, CHECK), 0, "1 known, 0 new, 1 gone");
    assert_ends(&project.analyze(FAULTY, UPDATE), 0, "removed");
    assert_eq!(project.read("known"), kept);
}

#[test]
fn a_run_that_fails_or_has_no_traffic_updates_nothing() {
    let (server, project) = (Server::start(), Project::new());
    project.analyze(FAULTY, UPDATE).assert_success();
    let written = project.read("known");
    let publishing =
        r#"printf 'CONNECT {}\r\nPUB a 0\r\n\r\n' >"/dev/tcp/127.0.0.1/${NATS_URL##*:}"; exit 3"#;
    for (script, code) in [("true", 1), (publishing, 3)] {
        assert_ends(
            &Outcome::of(&mut project.run(&server, UPDATE, script)),
            code,
            "did not update",
        );
        assert_eq!(project.read("known"), written);
    }
}

#[test]
fn a_capture_that_is_cut_off_removes_no_entry() {
    let (project, whole) = (Project::new(), fs::read(fixture(HEALTHY)).unwrap());
    project.analyze(FAULTY, UPDATE).assert_success();
    project.write("cut.pcap", &whole[..whole.len() - 10]);
    let outcome = Outcome::of(&mut project.command(&format!("analyze cut.pcap {UPDATE}")));
    assert_ends(&outcome, 0, "1 known finding did not occur, which proves nothing");
    assert_eq!(entries(&project).len(), 1);
}

#[test]
fn a_bad_file_is_refused_before_the_command_runs() {
    let (server, project) = (Server::start(), Project::new());
    let refuses = |flags, why| {
        let outcome = Outcome::of(&mut project.run(&server, flags, "echo started"));
        assert_ends(&outcome, 2, why);
        assert_eq!(outcome.stdout, "");
    };
    refuses(CHECK, "known does not exist; --update-baseline writes it");
    project.write("known", "");
    refuses(CHECK, "line 1: expected `natsleuth-baseline 1`");
    for (text, why) in [
        ("package main", "line 1: expected `natsleuth-baseline 1`; this is not a baseline"),
        ("natsleuth-baseline 2\nanything", "it has version 2"),
        ("natsleuth-baseline 1\n<<<<<<< HEAD", "line 2: a merge conflict"),
        ("natsleuth-baseline 1\n\nfatal a/b", "line 3: expected error, warning or info"),
        ("natsleuth-baseline 1\nerror a/b steam=A", "unknown key `steam`"),
        ("natsleuth-baseline 1\nerror a/b client=\"A", "the quotes of `client`"),
    ] {
        project.write("known", text);
        refuses(CHECK, why);
        refuses(UPDATE, why);
        assert_eq!(project.read("known"), text);
    }
}

#[test]
fn a_connection_that_becomes_unreadable_removes_no_entry() {
    let project = Project::new();
    project.write("known", "natsleuth-baseline 1\nerror a/b stream=X\n");
    assert_ends(&project.analyze(UNREADABLE, UPDATE), 0, "which proves nothing");
    assert!(project.read("known").contains("a/b stream=X"));
}

#[test]
fn subjects_keep_their_words_and_lose_their_ids() {
    let (server, project) = (Server::start(), Project::new());
    let typed = [
        "pay.tier1",
        "pay.tier2",
        "hash.sha256",
        "hash.sha512",
        "net.ipv6",
        "store.s3.put",
        "TestRedeliveryAfterAckWaitExpiresOnReplica",
    ];
    let mut subjects = Vec::from(typed.map(|it| (it.to_owned(), it)));
    subjects.extend([
        ("orders.17".into(), "orders.{id}"),
        ("OrdersZr4kT0qWm1xYb7Lc9sVd2e".into(), "Orders{id}"),
        ("PaymentsGhTxKqLmZpWvRnYbDcFsJa".into(), "Payments{id}"),
        ("GetOrderByCustomerNumberGhTxKqLmZpWvRnYbDcFsJa".into(), "GetOrderByCustomerNumber{id}"),
        ("pay9b1deb4d3b7d4bad9bdd2b0d7b3dcb6d.get".into(), "pay{id}.get"),
    ]);
    for hex in ["3ccbad12", "abcdefab", "12345678", "ab123456", "1a2b3c4d"] {
        subjects.extend([
            (format!("test{hex}"), "test{id}"),
            (format!("ORDERS{}", hex.to_uppercase()), "ORDERS{id}"),
            (format!("cache{hex}-abcd-4372-aaaa-0e02b2c3d479"), "cache{id}"),
        ]);
    }
    let requests =
        subjects.iter().enumerate().map(|(at, (it, _))| format!("PUB {it} in.{at} 0\r\n\r\n"));
    let connect = r#"CONNECT {"verbose":false,"headers":true,"no_responders":true}"#;
    project.write(
        "client",
        format!("{connect}\r\nSUB in.* 1\r\n{}PING\r\n", String::from_iter(requests)),
    );
    let script =
        r#"exec 3<>"/dev/tcp/127.0.0.1/${NATS_URL##*:}"; cat client >&3; grep -q PONG <&3"#;
    Outcome::of(&mut project.run(&server, UPDATE, script)).assert_success();
    let written = project.read("known");
    let names = written.split_whitespace().filter_map(|it| it.strip_prefix("subject="));
    assert_eq!(BTreeSet::from_iter(names), subjects.iter().map(|it| it.1).collect());
}

#[test]
fn a_verdict_matches_an_undecided_entry_and_takes_its_place() {
    let project = Project::new();
    let capture = concat!(env!("CARGO_MANIFEST_DIR"), "/proto-fixtures/workers/S4.pcap.gz");
    let analyze =
        |flags: &str| Outcome::of(project.command(&format!("analyze {flags}")).arg(capture));
    let outcome = analyze(UPDATE);
    let (_, accepted) = outcome.stderr.split_once("accepted:").unwrap();
    assert!(accepted.contains("/never-acked") && !accepted.contains("/undecided"), "{outcome}");

    let written =
        project.read("known").replace("\nwarning redelivery/", "\n# why\nwarning redelivery/");
    project.write("known", written.replace("/never-acked", "/undecided"));
    assert_ends(&analyze(CHECK), 0, "0 new, 0 gone");
    assert_ends(&analyze(UPDATE), 0, "accepted:");
    assert_eq!(project.read("known"), written);
}

#[test]
fn an_entry_that_can_match_nothing_says_why() {
    let project = Project::new();
    let typed = "error a/b client=worker-3\nerror a/b stream=ORD*\nerror a/b subject=a.*.{id}\n";
    project.write("known", format!("natsleuth-baseline 1\n{typed}"));
    let outcome = project.analyze(HEALTHY, CHECK);
    for line in [
        "worker-3 (write it with client=worker-{id})",
        "ORD* (an entry takes no globs)",
        "a.*.{id}\n",
    ] {
        assert_ends(&outcome, 0, line);
    }
}
