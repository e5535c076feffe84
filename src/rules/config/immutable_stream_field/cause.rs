//! The causes of `immutable-stream-field`.

use crate::rules::causes;

causes![
    pub(super),
    FixedSettingChanged {
        id: "fixed-setting-changed",
        means: "The request states another value of a fixed field.",
        fix: "Keep the value, or delete and create the stream, which loses its messages.",
    },
    OneWaySettingTurnedOff {
        id: "one-way-setting-turned-off",
        means: "A setting that stays on for good is false in the request.",
        fix: "Start from the stored configuration.",
    },
    FieldOmitted {
        id: "field-omitted",
        means: "The request leaves out a fixed field that is stored with another value than its default.",
        fix: "Start from the stored configuration.",
    },
    CreateOnExisting {
        id: "create-on-existing",
        means: "The stream exists with any difference, even in the order of its subjects.",
        fix: "Update it instead, if only free fields differ.",
    },
    SubjectOverlap {
        id: "subject-overlap",
        means: "Another stream already takes one of the subjects.",
        fix: "Use other subjects, or source from that stream with a filter.",
    },
];
