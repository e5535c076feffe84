//! What a stream's own settings have to do with a server that is full.

use crate::catalog::code::INSUFFICIENT_RESOURCES;
use crate::rules::command::Command;
use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::in_force::config_source;
use crate::track::base::ids::StreamId;
use crate::track::event::Refusal;

/// The stream, if a publish to it was refused because its server is full.
pub fn full_stream(refusal: &Refusal) -> Option<StreamId> {
    let is_full = refusal.error.err_code == INSUFFICIENT_RESOURCES && refusal.publish.is_some();
    refusal.stream.clone().filter(|_| is_full)
}

pub fn report(finding: Finding, refusal: &Refusal, id: StreamId, cx: &mut Context<'_>) {
    cx.with_stream(&refusal.client, id.clone(), move |cx, stored| {
        let Ok(known) = stored else { return cx.report(finding) };
        let (name, fields) = (&id.name, known.info.config.fields());
        let text = |key: &str| fields.get(key).and_then(|value| value.as_str());
        let compression = text("compression").filter(|it| *it != "none");
        let keeps_all = known.info.config.keeps_everything();
        let edit = Command::on_stream("stream edit", &id).option("--max-age", "AGE");
        let finding = finding
            .with(compression, |finding, compression| {
                finding.fact("compression", compression)
                    .note(format!("{name} is compressed, but the limit counts bytes before compression, so the disk may look far from full"))
            })
            .when(keeps_all, |finding| {
                finding.fact("retention", "limits")
                    .note(format!("{name} has limits retention and no limit, so it keeps every message, acked or not"))
                    .fix(format!("to keep it from filling again, set max_bytes or max_age, as in {edit}; a queue needs work-queue retention"))
            })
            .when(keeps_all || compression.is_some(), |finding| {
                finding.and(config_source(&format!("the configuration of stream {name}"), &known))
            });
        cx.report(finding);
    });
}
