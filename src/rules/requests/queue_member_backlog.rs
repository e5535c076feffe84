use crate::prose::counted;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding};
use crate::rules::{Claim, Rule, causes};
use crate::time::{millis, spoken};
use crate::track::event::Event;
use crate::track::requests::event::RequestEvent;
use crate::track::requests::queue_groups::Backlog;

pub static RULE: Rule = Rule {
    id: "queue-member-backlog",
    about: "Requests wait in one member of a queue group while another is idle",
    page: "The server gives each request to a random member, and knows nothing of how busy that is. A request that has \
been delivered waits in that client, and is never handed to another.

This notice needs at least 8 requests that waited while another member was mostly idle. Each must have waited 250 ms \
and ten times what the idle member takes; or, if the busy member's handler is slower, 50 ms and three times. It is said \
once for each queue group and subject, and for each slower member. The waits are inferred from the times of deliveries and replies.",
    causes: Cause::DOCS,
    check,
};

causes![
    SlowerMember {
        id: "slower-member",
        means: "One member's handler is slower, and it gets an equal share all the same.",
        fix: "Find what slows that member, or handle requests concurrently.",
    },
    HeadOfLine {
        id: "head-of-line",
        means: "The handlers are about as quick, but a slow request, a pause or a burst held one member up.",
        fix: "Handle requests concurrently, or let the workers pull from a work-queue stream.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Request(event) = event else { return Claim::Pass };
    let RequestEvent::Backlog(backlog) = &**event else { return Claim::Pass };
    let Backlog { subject, queue, busy, idle, busy_handler, idle_handler, .. } = backlog;
    // Replicas often have the same name.
    let [one, other] = [busy, idle].map(|client| match &client.name {
        Some(name) if busy.name == idle.name => format!("{name} at {}", client.address),
        _ => client.to_string(),
    });
    let summary = format!(
        "requests on {subject} waited up to {} in {one}, while {other} of the same queue group {queue} was idle",
        spoken(backlog.longest_wait),
    );
    let cause = if backlog.is_slower { Cause::SlowerMember } else { Cause::HeadOfLine };
    let finding = Finding::info(cause, summary)
        .at_most(Confidence::Likely)
        .client(busy)
        .involving(idle)
        .about(format!("{subject} {queue}"))
        .fact("subject", subject)
        .fact("queue", queue)
        .fact("idle_client", idle.to_string())
        .fact("requests", backlog.waited)
        .fact("longest_wait_ms", millis(backlog.longest_wait))
        .fact("handler_ms", millis(*busy_handler))
        .fact("idle_handler_ms", millis(*idle_handler))
        .seen(backlog.since, format!("{one} was given the first of {} that waited", counted(backlog.waited, "request")))
        .note(format!(
            "by the times of their replies, the handler typically takes {} in {one} and {} in {other}",
            spoken(*busy_handler),
            spoken(*idle_handler),
        ))
        .note("the server chooses a member at random, however busy it is, and does not take a request back")
        .when(backlog.is_slower, |finding| {
            finding.fix(format!("find what makes {one} slower, or drain its subscription so that the others get its share"))
        })
        .fix("handle requests concurrently: hand each from the subscription's callback to a task or a pool")
        .fix("to give work only to members that are free, use a work-queue stream and a pull consumer that fetches one at a time; callers then get the stream's ack, and need another subject for results");
    let (account, member) =
        ((busy.system, &busy.account), backlog.is_slower.then_some(busy.connection));
    cx.report_once(format!("{account:?} {subject} {queue} {member:?}"), finding);
    Claim::Mine
}
