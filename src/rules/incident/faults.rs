//! What went wrong with a server, and what to do about it.

use std::collections::BTreeSet;

use super::cause::Cause;
use crate::prose::{counted, listed, sampled};
use crate::rules::finding::Confidence::{Likely, Possible};
use crate::rules::finding::{Detail, Finding};
use crate::time::{Time, millis, spoken};
use crate::track::base::login::shortened;
use crate::track::servers::event::{Fault, LossSign, QuorumSign, Server};
use crate::track::servers::hangup::Hangup;
use crate::track::servers::silence::{Debt, Silence};

/// In a few words, as in `n1 and n2 went down, JetStream became unavailable`.
pub fn brief(faults: &[Fault]) -> String {
    let words = faults.iter().map(|fault| match fault {
        Fault::Lost { server, .. } => (server.to_string(), "went down"),
        Fault::Frozen { server, .. } => (server.to_string(), "froze"),
        Fault::Restarted { server, .. } => (server.to_string(), "restarted"),
        Fault::LameDuck(server) => (server.to_string(), "left in lame-duck mode"),
        Fault::NoQuorum(_) => ("JetStream".into(), "became unavailable"),
        Fault::StateLost { stream, .. } => (format!("stream {stream}"), "lost state"),
    });
    let mut verbs = Vec::<(&str, Vec<String>)>::new();
    for (who, verb) in words {
        match verbs.iter_mut().find(|(known, _)| *known == verb) {
            Some((_, all)) => all.push(who),
            None => verbs.push((verb, vec![who])),
        }
    }
    let clauses = verbs.into_iter().map(|(verb, all)| {
        let who = BTreeSet::from_iter(&all);
        let times = (all.len() > who.len()).then(|| format!(" {} times", all.len()));
        format!("{} {verb}{}", sampled(who), times.unwrap_or_default())
    });
    Vec::from_iter(clauses).join(", ")
}

pub fn finding(fault: &Fault, at: Time) -> Finding {
    match fault {
        Fault::Lost { server, hangup, sign, has_peers } => {
            lost(server, hangup.as_ref(), *sign, *has_peers).and(server_facts(server))
        }
        Fault::Frozen { server, silence } => frozen(server, silence).and(server_facts(server)),
        Fault::Restarted { server, hangup, back } => {
            restarted(server, hangup, *back).and(server_facts(server))
        }
        Fault::LameDuck(server) => {
            let summary = format!("server {server} is being restarted in lame-duck mode");
            Finding::info(Cause::PlannedRestart, summary)
                .when(server.info.cluster.is_some(), |finding| {
                    finding.fix("let it come back before the next node goes")
                })
                .and(server_facts(server))
        }
        Fault::NoQuorum(sign) => no_quorum(*sign, at),
        Fault::StateLost { server, stream, sequences } => {
            state_lost(server, stream, *sequences).and(server_facts(server))
        }
    }
}

fn server_facts(Server { address, info }: &Server) -> impl Detail {
    let short = |text: &Option<String>| text.as_deref().map(shortened);
    move |finding| {
        finding
            .fact("server", short(&info.server_name))
            .fact("server_address", Some(address).filter(|it| !it.is_empty()))
            .fact("server_version", short(&info.version))
            .fact("cluster", short(&info.cluster))
    }
}

fn closes(hangup: &Hangup) -> impl Detail {
    let clients = BTreeSet::from_iter(hangup.clients.iter().map(|it| it.client.application()));
    let how = match hangup.was_orderly {
        true => "after telling a pull that it is shutting down",
        false => "without a word",
    };
    let text =
        format!("it closed {} {how}: {}", counted(hangup.count, "connection"), sampled(&clients));
    move |finding| {
        let finding = finding.fact("disconnected", hangup.count).fact("clients", &clients);
        let finding = finding.seen(hangup.first, text);
        hangup.clients.iter().fold(finding, |finding, it| finding.witnessed_by(&it.client))
    }
}

fn lost(server: &Server, hangup: Option<&Hangup>, sign: LossSign, has_peers: bool) -> Finding {
    let is_clustered = server.info.cluster.is_some() || has_peers;
    let effect = match (hangup, has_peers) {
        (None, _) => {
            "it left the cluster, and operations that had worked have failed since".to_owned()
        }
        (Some(hangup), true) => format!("it dropped {}", counted(hangup.count, "connection")),
        (Some(hangup), false) => {
            format!(
                "it dropped {}, and no client has a server now",
                counted(hangup.count, "connection")
            )
        }
    };
    let who = match server.address.is_empty() {
        true => "a node without clients".into(),
        false => format!("server {server}"),
    };
    let finding = Finding::error(Cause::NodeLost, format!("{who} is gone: {effect}"))
        .with(hangup, |finding, hangup| finding.and(closes(hangup)));
    let finding = match sign {
        LossSign::Unlisted(at) => finding
            .seen(at, "the other nodes took it out of connect_urls")
            .when(hangup.is_none(), |finding| finding.at_most(Likely)),
        LossSign::Refuses => finding.with(hangup.and_then(|it| it.refused), |finding, at| {
            finding.seen(at, format!("a dial to {} failed", server.address))
        }),
        LossSign::ClusterReacted => finding
            .at_most(Likely)
            .note("the cluster was disturbed at that moment; no connect_urls from before and after was there to confirm it"),
        LossSign::Deserted => finding
            .at_most(Possible)
            .note("its clients went to other nodes; a load balancer that takes it out of service looks the same"),
    };
    finding
        .fix("read that server's log and exit status, and start it")
        .fix(match is_clustered {
            true => "streams with 3 replicas elect another leader within 10 s; one with a single replica on that node waits for it, so do not create it again",
            false => "to get through this next time, run a cluster, give clients every node, and streams 3 replicas",
        })
}

fn frozen(server: &Server, silence: &Silence) -> Finding {
    let length = silence.until - silence.since();
    let owed = listed(silence.debts.keys().map(|debt| match debt {
        Debt::Info => "the INFO of a new connection",
        Debt::Pong => "a PONG",
        Debt::PublishAck => "a stream's ack",
        Debt::PullStatus => "the end of a pull",
        Debt::ApiReply => "a JetStream API reply",
        Debt::Reply => "the reply to a request",
    }));
    let summary = format!(
        "server {server} is frozen: it has sent nothing for {} on any connection, and has closed none",
        spoken(length)
    );
    Finding::error(Cause::NodeFrozen, summary)
        .when(!silence.is_conclusive(), |finding| finding.at_most(Likely))
        .fact("silent_ms", millis(length))
        .seen(silence.until, format!("it still owed {owed}"))
        .note("a paused process, a starved machine and a dead network path all look like this")
        .fix(format!("look for a paused or overloaded process or machine at {}, and resume it; or kill it, which lets its clients move at once", server.address))
        .fix("shorten the clients' ping interval, so that they leave such a server by themselves")
}

fn restarted(server: &Server, hangup: &Hangup, back: Time) -> Finding {
    let gap = back - hangup.first;
    let summary = format!(
        "server {server} has restarted, and its clients were without it for {}",
        spoken(gap)
    );
    Finding::warning(Cause::Restarted, summary)
        .and(closes(hangup))
        .fact("gap_ms", millis(gap))
        .seen(back, "it took a connection under a new server_id")
        .fix(match hangup.was_orderly {
            true => "it was stopped on purpose; in a cluster, lame-duck mode (SIGUSR2) moves the clients first",
            false => "read its log and exit status for why it stopped; a crash, the OOM killer and a plain stop look alike",
        })
}

fn no_quorum(sign: QuorumSign, at: Time) -> Finding {
    let finding = match sign {
        QuorumSign::Minority(away, all) => {
            let summary = "JetStream is unavailable: too few nodes are left for a quorum";
            Finding::error(Cause::JetStreamUnavailable, summary).seen(
                at,
                format!("{away} of {all} were away, and no stream has stored a message since"),
            )
        }
        QuorumSign::NoLeader(first, last) => {
            let summary = format!(
                "JetStream is unavailable: it has had no leader for {}",
                spoken(last - first)
            );
            Finding::error(Cause::JetStreamUnavailable, summary)
                .seen(last, "its API still answered with 10008, as it had every time")
        }
    };
    finding
        .at_most(Likely)
        .note("core requests are not affected, and publishes without an answer may yet be stored")
        .fix("bring back the missing nodes, until more than half are up and can reach each other")
        .fix("create nothing again: streams and consumers return with the quorum")
}

fn state_lost(server: &Server, stream: &str, sequences: Option<(u64, u64)>) -> Finding {
    let what = match sequences {
        Some((before, after)) => {
            format!("it was at sequence {before}, and has begun again at {after}")
        }
        None => "it no longer exists".into(),
    };
    let summary = format!("stream {stream} did not survive the restart of server {server}: {what}");
    Finding::error(Cause::StateLost, summary)
        .fact("stream", stream)
        .with(sequences, |finding, (before, after)| {
            finding.fact("last_sequence", before).fact("sequence", after)
        })
        .fix("create the stream and its consumers again where they are missing, publish again what matters, and drop saved sequences and revisions")
        .fix("give streams file storage, and the server a `store_dir` that outlives the process, such as a volume")
}
