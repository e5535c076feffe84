use crate::rules::context::Context;
use crate::rules::finding::Confidence::Likely;
use crate::rules::finding::{Finding, Severity};
use crate::rules::{Cause, Claim, Rule};
use crate::time::{millis, spoken};
use crate::track::event::Event;
use crate::track::health::{Stall, Trouble, WRITE_DEADLINE};

pub static RULE: Rule = Rule {
    id: "slow-consumer",
    about: "A client stopped reading its socket, and the server cut it off",
    page: "The server closes a connection that has `max_pending` (64 MiB) waiting, or whose write has been blocked for \
`write_deadline` (10 s). It does so in mid-message and with no `-ERR`, and what was waiting is lost.

The error needs the client to take no bytes for `slow_reader` (1 s), and the server to close. That close waits behind \
the unread bytes, so a client that has still not read after 10 s gets a warning, and one that ends sooner a notice. \
Messages that a library drops from its own buffers never show on the wire.",
    causes: &[Cause {
        id: "client-not-reading",
        means: "Messages arrived and the client did not take them.",
        fix: "Keep reading, spread the load over a queue group, or use a pull consumer.",
    }],
    check,
};

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Health(event) = event else { return Claim::Pass };
    let client = &event.client;
    let (finding, stall) = match event.trouble {
        Trouble::CutOff(stall) => {
            let pause = stall.map(|it| format!(" for {}", spoken(it.length))).unwrap_or_default();
            let summary =
                format!("{client} stopped reading{pause}, and the server closed the connection");
            let finding = Finding::error("client-not-reading", summary)
                .when(event.complaint.is_none(), |finding| {
                    finding.at_most(Likely).note("the server tells a slow consumer nothing; its log says \"Slow Consumer Detected\"")
                })
                .note("the messages that were waiting for it are lost, unless a stream holds them");
            (finding, stall)
        }
        Trouble::NotReading(stall) => {
            let severity =
                if stall.length >= WRITE_DEADLINE { Severity::Warning } else { Severity::Info };
            let summary = format!(
                "{client} has read nothing for {} while messages wait for it",
                spoken(stall.length)
            );
            let finding = Finding::new(severity, "client-not-reading", summary)
                .note("the server cuts off such a client, by default after 10 s, and that shows only once it reads again");
            (finding, Some(stall))
        }
        _ => return Claim::Pass,
    };
    let finding = finding
        .of_connection(event)
        .with(stall, Finding::stalled)
        .fix("keep the socket read: move slow or blocking work off the thread or event loop that reads it")
        .fix("if it cannot keep up, spread the load over a queue group, or use a pull consumer so that it sets the pace");
    cx.report(finding);
    Claim::Mine
}

impl Finding {
    pub(super) fn stalled(self, stall: Stall) -> Self {
        self.fact("blocked_ms", millis(stall.length))
            .seen(stall.began, "the client stopped taking bytes")
    }
}
