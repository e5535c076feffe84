//! The causes of `server-incident`.

use crate::rules::causes;

causes![
    pub(super),
    NodeLost {
        id: "node-lost",
        means: "A server dropped its clients without notice, or left its cluster while streams failed.",
        fix: "Read its log and exit status, and start it.",
    },
    NodeFrozen {
        id: "node-frozen",
        means: "A server keeps its connections open, owes answers, and sends nothing.",
        fix: "Resume the process, or kill it so that its clients move.",
    },
    JetStreamUnavailable {
        id: "jetstream-unavailable",
        means: "Too few nodes are left to elect leaders.",
        fix: "Bring the nodes back, and create nothing again.",
    },
    PlannedRestart {
        id: "planned-restart",
        means: "A server is leaving in lame-duck mode.",
        fix: "Let it come back before the next one goes.",
    },
    Restarted {
        id: "restarted",
        means: "A server came back as a new process, having given no notice.",
        fix: "Find out why it stopped.",
    },
    StateLost {
        id: "state-lost",
        means: "A stream did not survive a restart.",
        fix: "Keep streams in files, in a `store_dir` that outlives the process.",
    },
    Recovered {
        id: "recovered",
        means: "The servers are back, and what failed has worked since.",
        fix: "Check that the replicas are current.",
    },
];
