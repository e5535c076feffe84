//! Whether a fix worked: the fault is gone, and what it had stopped now succeeds.

use ahash::AHashSet;

use super::findings::{Fault, is_on_same_object, merge};
use super::script::{Refusal, Script, StepId, text};
use super::setup::Plan;
use super::stage::{Fix, FixState, Take};
use super::trial::Trial;
use crate::prose::counted;
use crate::wire::jetstream::ack::AckBody;

/// One fix for each stream or consumer, with all that its faults ask for.
pub fn fixes_for<'a>(faults: impl Iterator<Item = &'a Fault>) -> Vec<Fix> {
    let mut fixes = Vec::<Fix>::new();
    for fault in faults {
        let Some(action) = &fault.action else { continue };
        match fixes.iter_mut().find(|fix| is_for(fix, fault)) {
            Some(fix) => merge(&mut fix.action, action),
            None => fixes.push(Fix {
                account: fault.object.account,
                action: action.clone(),

                state: FixState::Waiting,
            }),
        }
    }
    fixes
}

fn is_for(fix: &Fix, fault: &Fault) -> bool {
    fix.account == fault.object.account
        && fault.action.as_ref().is_some_and(|action| is_on_same_object(&fix.action, action))
}

/// Compares a run that shows the fault with one that has its fix. The error says what is wrong.
pub fn check(fault: &Fault, plan: &Plan, before: &Trial, after: &Trial) -> Result<(), String> {
    match after.take.fixes.iter().find(|fix| is_for(fix, fault)).map(|fix| &fix.state) {
        Some(FixState::Applied) => {}
        Some(FixState::Refused(why)) => return Err(why.clone()),
        _ => return Err("what it would change never existed in the replay".into()),
    }
    if after.shows(fault) {
        return Err("the fault is still there".into());
    }
    let related =
        after.problems_beyond(&before.faults).filter(|it| it.object.may_be(&fault.object));
    let of_another_cause =
        after.faults.iter().filter(|it| it.has_rule_of(fault) && !before.shows(it));
    if let Some(other) = related.chain(of_another_cause).next() {
        return Err(format!("it gives way to {}: {}", other.id(), other.diagnosis.finding.summary));
    }
    let mut requests = 0..plan.script.steps.len();
    if let Some(failure) =
        requests.find_map(|id| failure(fault, plan, id, &before.take, &after.take))
    {
        return Err(failure);
    }
    match acked(fault, &before.take).saturating_sub(acked(fault, &after.take)) {
        0 => Ok(()),
        fewer => {
            Err(format!("{} that had been acked no longer are", counted(fewer as u64, "message")))
        }
    }
}

/// How a request fails with the fix, if the fault had stopped it or if it had succeeded.
fn failure(fault: &Fault, plan: &Plan, id: StepId, before: &Take, after: &Take) -> Option<String> {
    let step = &plan.script.steps[id];
    let request = step.published().filter(|it| it.reply.is_some() && it.acked().is_none())?;
    let was = before.transcript.refusal(before.played[id]?);
    let stream = request.api().and_then(|api| api.stream).map(text);
    let is = after.played[id].and_then(|played| after.transcript.refusal(played));
    let stream = stream.or_else(|| was.iter().chain(&is).find_map(|it| it.stream.clone()));
    let is_elsewhere = stream.zip(fault.object.stream.as_ref()).is_some_and(|(a, b)| a != *b);
    if is_elsewhere || plan.roles[step.lane].account != fault.object.account {
        return None;
    }
    let is_the_fault = was.as_ref().is_some_and(|refusal| is_quoted_by(refusal, fault));
    let subject = &request.subject;
    match (is, after.played[id]) {
        (Some(now), _) if is_the_fault || was.is_none() => {
            Some(format!("{subject} now gets {now}"))
        }
        (None, played) if is_the_fault => {
            // A pull may rightly wait for longer than the capture lasts.

            let is_taken = |played| request.is_pull() || is_answered(&after.transcript, played);
            (!played.is_some_and(is_taken)).then(|| format!("{subject} now gets no answer"))
        }
        _ => None,
    }
}

fn is_answered(script: &Script, request: StepId) -> bool {
    script.answers(request).next().is_some()
}

fn is_quoted_by(refusal: &Refusal, fault: &Fault) -> bool {
    fault.diagnosis.finding.server_error.as_ref().is_some_and(|error| {
        error.err_code.or(error.code.map(u32::from)) == Some(refusal.code)
            && (error.err_code.is_some() || error.description == refusal.description)
    })
}

/// How many different messages of the fault's consumer were acked.
fn acked(fault: &Fault, take: &Take) -> usize {
    let acks = take.transcript.steps.iter().filter_map(|step| {
        let message = step.published()?;
        let (ack, body) = (message.acked()?, AckBody::parse(&message.body));
        let consumer = text(ack.route.consumer());
        let is_own = fault.object.consumer.as_deref()
            == Some(take.aliases.recorded_name(&consumer))
            && fault.object.stream == Some(text(ack.route.stream()));
        (is_own && matches!(body, AckBody::Ack | AckBody::AckAndPull(_)))
            .then_some(ack.numbers.stream_sequence)
    });
    AHashSet::from_iter(acks).len()
}
