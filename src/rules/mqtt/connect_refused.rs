use super::facts::device_facts;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding};
use crate::rules::{Claim, Rule, causes};
use crate::time::{Time, spoken};
use crate::track::base::login::Identity;
use crate::track::event::Event;
use crate::track::mqtt::event::{
    ClientIdClash, ConnectAttempt, ConnectFlaw, MqttEvent, Takeover, UnansweredConnect,
};

pub static RULE: Rule = Rule {
    id: "mqtt-connect-refused",
    about: "The server turned down an MQTT CONNECT for something that the client sent",
    page: "Most refusals come as a CONNACK return code. Some are a bare close, which looks like a failed \
JetStream set-up but is not one: MQTT 3.1, a malformed CONNECT, and a retry within a second of losing \
the client id to another connection. Devices that share an id and retry more slowly are reported at the third \
eviction in a row. The MQTT 3.1 attempt that some libraries make after a failed one is not reported.",
    causes: Cause::DOCS,
    check,
};

causes![
    NotAuthorized {
        id: "not-authorized",
        means: "CONNACK 5: the credentials were not accepted. CONNACK 4: the user name is malformed.",
        fix: "Correct the user and password. A JWT goes in the password, and must be a bearer token.",
    },
    UnsupportedProtocolVersion {
        id: "unsupported-protocol-version",
        means: "The client speaks MQTT 3.1 or MQTT 5.",
        fix: "Use MQTT 3.1.1.",
    },
    ClientIdRejected {
        id: "client-id-rejected",
        means: "CONNACK 2: the id is empty without a clean session, or has a character that is not allowed.",
        fix: "Give the client a unique id without dots, spaces or wildcards.",
    },
    DuplicateClientId {
        id: "duplicate-client-id",
        means: "Another connection has just taken the id over, so the server closes this one, or holds its retry for a second and drops it.",
        fix: "Give each device, and each replica of a service, an id of its own.",
    },
    MalformedConnect {
        id: "malformed-connect",
        means: "The CONNECT has a password without a user name, a will topic that cannot be published to, or flags that MQTT forbids, such as a will QoS without a will.",
        fix: "Set a user name, or correct the will or the flags.",
    },
    Qos2WillRejected {
        id: "qos2-will-rejected",
        means: "CONNACK 16: the will has QoS 2, and the server has `reject_qos2_publish`.",
        fix: "Give the will QoS 1.",
    },
    Other {
        id: "other",
        means: "The CONNACK has a return code that nats-server is not known to send.",
        fix: "Read the server's log.",
    },
];

const OWN_ID: &str = "give each device, and each replica of a service, a client id of its own; two that share one keep evicting each other";

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let finding = match event {
        Event::Mqtt(
            MqttEvent::Refused { attempt, .. }
            | MqttEvent::Unanswered(UnansweredConnect { attempt, .. }),
        ) if attempt.is_fallback => return Claim::Mine,
        Event::Mqtt(MqttEvent::Contested(contest)) => contested(contest, cx.at),
        Event::Mqtt(MqttEvent::Refused { attempt, return_code }) => refused(attempt, *return_code)
            .fact("return_code", return_code)
            .seen(cx.at, format!("the server answered CONNECT with CONNACK {return_code}"))
            .and(device_facts(&attempt.client)),
        Event::Mqtt(MqttEvent::Unanswered(unanswered)) => {
            let Some(finding) = dropped(unanswered) else { return Claim::Pass };
            let waited = spoken(unanswered.waited);
            let close = format!("the server closed {waited} after the CONNECT, with no CONNACK");
            finding.seen(cx.at, close).and(device_facts(&unanswered.attempt.client))
        }
        _ => return Claim::Pass,
    };
    cx.report(finding);
    Claim::Mine
}

fn refused(attempt: &ConnectAttempt, return_code: u8) -> Finding {
    match return_code {
        1 => unsupported_version(attempt),
        2 => rejected_id(attempt),
        4 => Finding::error(Cause::NotAuthorized, "the MQTT user name is empty or malformed")
            .fix("send a user name that is valid UTF-8 and not empty, or send none at all"),
        5 => not_authorized(attempt),
        16 => Finding::error(
            Cause::Qos2WillRejected,
            "the server does not accept a will with QoS 2",
        )
        .fix("give the will QoS 1, or remove reject_qos2_publish from the server's mqtt block"),
        _ => Finding::error(
            Cause::Other,
            format!("the server refused an MQTT client with return code {return_code}"),
        )
        .fix("read the server's log for this moment"),
    }
}

fn dropped(unanswered: &UnansweredConnect) -> Option<Finding> {
    let attempt = &unanswered.attempt;
    let malformed = |what| {
        Finding::error(
            Cause::MalformedConnect,
            format!("the server dropped an MQTT CONNECT {what}"),
        )
    };
    Some(match &attempt.flaw {
        Some(ConnectFlaw::Version) => unsupported_version(attempt),
        Some(ConnectFlaw::SessionWithoutId) => rejected_id(attempt),
        Some(ConnectFlaw::StrayWillFlags) => {
            malformed("that sets a will QoS or will retain, but has no will".to_owned())
                .fix("set a will topic, or leave the will's QoS at 0 and its retain flag off")
        }
        Some(ConnectFlaw::UndefinedFlags) => {
            malformed("that sets the reserved flag, or a will QoS of 3".to_owned())
                .fix("leave the lowest bit of the connect flags off, and give a will QoS 0, 1 or 2")
        }
        Some(ConnectFlaw::PasswordWithoutUser) => {
            malformed("that has a password but no user name".to_owned())
                .fix("set a user name too; beside a token or a JWT, any name will do")
        }
        Some(ConnectFlaw::WillTopic(topic)) => {
            malformed(format!("whose will topic \"{topic}\" cannot be published to"))
                .fact("will_topic", topic)
                .fix("use a will topic that is not empty, and has no +, # or white space")
        }
        None => duplicate_id(attempt, unanswered.takeover.as_ref()?),
    })
}

fn unsupported_version(attempt: &ConnectAttempt) -> Finding {
    let version = match attempt.protocol_level {
        3 => "MQTT 3.1".to_owned(),
        5 => "MQTT 5".to_owned(),
        level => format!("an unknown MQTT version (level {level})"),
    };
    let summary = format!("the client speaks {version}, but nats-server accepts only MQTT 3.1.1");
    Finding::error(Cause::UnsupportedProtocolVersion, summary)
        .fact("protocol_level", attempt.protocol_level)
        .fix("set the client to MQTT 3.1.1: `-V mqttv311` for mosquitto's tools, `protocol=MQTTv311` for paho, `protocolVersion: 4` for MQTT.js")
}

fn rejected_id(attempt: &ConnectAttempt) -> Finding {
    let id = &attempt.client_id;
    if id.is_empty() {
        return Finding::error(Cause::ClientIdRejected, "the MQTT client id is empty, which is allowed only with a clean session")
            .fix("give the client an id of its own, or ask for a clean session, which keeps nothing between connections");
    }
    let summary = match attempt.barred_in_id() {
        Some(barred) => {
            format!("the server rejected MQTT client id \"{id}\", which contains {barred:?}")
        }
        None => format!("the server rejected MQTT client id \"{id}\""),
    };
    Finding::error(Cause::ClientIdRejected, summary)
        .fix("use another id, of letters, digits, - and _; a session stored under the old id does not carry over")
}

fn not_authorized(attempt: &ConnectAttempt) -> Finding {
    let client = &attempt.client;
    let (what, fix) = match (&client.login, &client.user) {
        (Identity::Account(_), _) => (
            "the JWT in an MQTT client's password".to_owned(),
            "check that the JWT has not expired or been revoked, and that it is a bearer token: `nsc edit user --account ACCOUNT --name USER --bearer` issues one",
        ),
        _ if !attempt.has_password => (
            "an MQTT client that sent no password".to_owned(),
            "give the client a user name and a password; a token or a JWT goes in the password",
        ),
        (_, user) => (
            user.as_ref().map_or("an MQTT client's credentials".to_owned(), |user| {
                format!("the login of MQTT user {user}")
            }),
            "check the user name and the password, and that the user's allowed_connection_types, if set, include MQTT",
        ),
    };
    Finding::error(Cause::NotAuthorized, format!("the server did not accept {what}")).fix(fix)
}

fn duplicate_id(attempt: &ConnectAttempt, (at, turnover): &(Time, Takeover)) -> Finding {
    let id = &attempt.client_id;
    let summary = format!(
        "MQTT client id {id} is in use by another connection, which has just taken it over"
    );
    let finding = Finding::error(Cause::DuplicateClientId, summary);
    match turnover {
        Takeover::Accepted(other) => finding
            .involving(other)
            .seen(*at, format!("the server accepted {id} from {}", other.address)),
        Takeover::Dropped(other) => finding
            .involving(other)
            .at_most(Confidence::Likely)
            .seen(*at, format!("the server closed the connection of {id} from {}", other.address))
            .note("the connection that took the id was not seen"),
    }
    .fix(OWN_ID)
}

fn contested(contest: &ClientIdClash, closed: Time) -> Finding {
    let ClientIdClash { evicted, client_id, rival: (at, address), takeovers } = contest;
    let summary = format!(
        "connections with MQTT client id {client_id} have evicted each other {takeovers} times in a row"
    );
    Finding::error(Cause::DuplicateClientId, summary)
        .at_most(Confidence::Likely)
        .seen(*at, format!("{address} sent a CONNECT with that id"))
        .seen(closed, format!("the server closed the connection from {}", evicted.address))
        .fix(OWN_ID)
        .and(device_facts(evicted))
}
