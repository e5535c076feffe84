//! The causes of `immutable-consumer-field`.

use crate::rules::causes;

causes![
    pub(super),
    StartPositionChanged {
        id: "start-position-changed",
        means: "`deliver_policy`, `opt_start_seq` or `opt_start_time` differs.",
        fix: "Send the stored value. To move the consumer, reset it (2.14 and later), or delete and create it, which loses its ack state.",
    },
    FixedSettingChanged {
        id: "fixed-setting-changed",
        means: "Another fixed field differs.",
        fix: "Send the stored value, or create a consumer under a new name.",
    },
    FieldOmitted {
        id: "field-omitted",
        means: "The request leaves out a fixed field that is stored with another value than its default.",
        fix: "Start from the stored configuration.",
    },
    PushPullSwitch {
        id: "push-pull-switch",
        means: "`deliver_subject` appears or disappears.",
        fix: "Create a consumer under a new name.",
    },
    CreateOnExisting {
        id: "create-on-existing",
        means: "The action is `create`, and the consumer exists with any difference.",
        fix: "Use the action `update`, if only free fields differ.",
    },
    ConfigUnseen {
        id: "config-unseen",
        means: "A 2.9 server blames `max_waiting`, which it also does for a push consumer, and the stored configuration was not seen.",
        fix: "Read the consumer's info, or use `--lookup`.",
    },
];
