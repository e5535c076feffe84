//! Whether a fix worked: the fault is gone, and what it had stopped now succeeds.

use ahash::AHashSet;
use serde_json::Value;

use super::findings::{Fault, Object, is_on_same_object, merge};
use super::playback::{Fix, FixState, Played};
use super::script::{Answer, Message, NO_RESPONDERS, Refusal, StepId, text};
use super::setup::Plan;
use super::trial::Trial;
use crate::prose::counted;
use crate::rules::action::Action;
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
    match after.played.fixes.iter().find(|fix| is_for(fix, fault)).map(|fix| &fix.state) {
        Some(FixState::Applied) => {}
        Some(FixState::Refused(why)) => return Err(why.clone()),
        _ => return Err("what it would change never existed in the replay".into()),
    }
    if fault.action.as_ref().is_some_and(copies_from_elsewhere) {
        return Err(
            "it cannot be proven here: the origin's account or domain is not rebuilt".into()
        );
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
        requests.find_map(|id| failure(fault, plan, id, &before.played, &after.played))
    {
        return Err(failure);
    }
    match acked(fault, &before.played).saturating_sub(acked(fault, &after.played)) {
        0 => Ok(()),
        fewer => {
            Err(format!("{} that had been acked no longer are", counted(fewer as u64, "message")))
        }
    }
}

/// Nothing would come from there with any setting, so that silence proves nothing.
fn copies_from_elsewhere(action: &Action) -> bool {
    let sources = action.set.get("sources").and_then(Value::as_array).into_iter().flatten();
    sources.chain(action.set.get("mirror")).any(|source| source.get("external").is_some())
}

/// How a request fails with the fix, if the fault had stopped it or if it had succeeded.
fn failure(
    fault: &Fault,
    plan: &Plan,
    id: StepId,
    before: &Played,
    after: &Played,
) -> Option<String> {
    let step = &plan.script.steps[id];
    let request = step.published().filter(|it| it.reply.is_some() && it.acked().is_none())?;
    let answers = |played: &Played| {
        let answers = played.played[id].into_iter().flat_map(|it| played.transcript.answers(it));
        Vec::from_iter(answers.map(|(_, answer)| answer))
    };
    let (was, is) = (answers(before), answers(after));
    let named = request.api().and_then(|api| api.stream).map(text);
    let object = Object {
        account: plan.roles[step.lane].account,
        stream: named.or_else(|| was.iter().chain(&is).find_map(Answer::stream).map(Into::into)),
        consumer: request.api().and_then(|api| api.consumer).map(text),
        subject: None,
    };
    let has_to_succeed = match was.iter().find_map(Answer::refusal) {
        Some(refusal) => is_quoted_by(refusal, request, fault),
        None => before.played[id].is_some(),
    };
    if !has_to_succeed || !object.may_be(&fault.object) {
        return None;
    }
    if let Some(refusal) = is.iter().find_map(Answer::refusal) {
        return Some(format!("{} now gets {refusal}", request.subject));
    }
    // A pull may rightly wait for longer than the capture lasts.
    let is_owed = !was.is_empty() && plan.script.answers(id).next().is_some() && !request.is_pull();
    (is_owed && is.is_empty()).then(|| format!("{} now gets no answer", request.subject))
}

fn is_quoted_by(refusal: &Refusal, request: &Message, fault: &Fault) -> bool {
    let finding = &fault.diagnosis.finding;
    finding.server_error.as_ref().is_some_and(|error| match (error.err_code, error.code) {
        (Some(code), _) => code == refusal.code,
        (None, code) if code.map(u32::from) != Some(refusal.code) => false,
        _ if refusal.code == NO_RESPONDERS => {
            finding.facts.get("subject").is_none_or(|it| *it == request.subject)
        }
        // One status has many meanings.
        _ => error.description == refusal.description,
    })
}

/// How many different messages of the fault's consumer were acked.
fn acked(fault: &Fault, played: &Played) -> usize {
    let acks = played.transcript.steps.iter().filter_map(|step| {
        let message = step.published()?;
        let (ack, body) = (message.acked()?, AckBody::parse(&message.body));
        let consumer = text(ack.route.consumer());
        let is_own = fault.object.consumer.as_deref()
            == Some(played.aliases.recorded_name(&consumer))
            && fault.object.stream == Some(text(ack.route.stream()));
        (is_own && matches!(body, AckBody::Ack | AckBody::AckAndPull(_)))
            .then_some(ack.numbers.stream_sequence)
    });
    AHashSet::from_iter(acks).len()
}
