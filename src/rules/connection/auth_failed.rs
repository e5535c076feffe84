use super::facts::connection_facts;
use crate::catalog::{AuthError, ErrKind};
use crate::rules::catalogued::catalogue_advice;
use crate::rules::context::Context;
use crate::rules::finding::Confidence::Likely;
use crate::rules::finding::Finding;
use crate::rules::{Claim, Rule, causes};
use crate::time::{Time, spoken};
use crate::track::base::client::Client;
use crate::track::event::Event;
use crate::track::health::event::{ConnectionFault, Credentials, Login};

pub static RULE: Rule = Rule {
    id: "auth-failed",
    about: "The server refused a login, or ended one",
    page: "The server says `Authorization Violation` whatever was wrong, and gives the reason only in its own log. \
The client's CONNECT shows what kind of credentials it sent, if any. Passwords, tokens, JWTs and signatures are never \
shown, and neither is a user name sent without a password, which is often a token.",
    causes: Cause::DOCS,
    check,
};

causes![
    NoCredentials {
        id: "no-credentials",
        means: "The server requires a login, and the client sent none.",
        fix: "Give the client its credentials.",
    },
    CredentialsRejected {
        id: "credentials-rejected",
        means: "The server does not accept the credentials.",
        fix: "Send the right ones. The server's log says why they were refused.",
    },
    Timeout {
        id: "timeout",
        means: "The login was not completed in time.",
        fix: "Load credentials before connecting, or raise the authorization timeout.",
    },
    Expired {
        id: "expired",
        means: "The user's or the account's JWT ran out during the connection.",
        fix: "Renew it before it expires.",
    },
    Revoked {
        id: "revoked",
        means: "The account revoked the user during the connection.",
        fix: "Issue new credentials.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Health(event) = event else { return Claim::Pass };
    let (ConnectionFault::LoginRefused(login), Some(complaint)) = (&event.fault, &event.err) else {
        return Claim::Pass;
    };
    let client = &event.client;
    let advised = |cause: Cause, summary: String| {
        Finding::error(cause, summary).with(complaint.entry, |it, entry| {
            it.and(catalogue_advice(&entry.explanation, Default::default()))
        })
    };
    let finding = match complaint.entry.map(|entry| entry.kind) {
        Some(ErrKind::Auth(AuthError::Timeout)) => {
            advised(Cause::Timeout, too_slow(client, login, cx.at))
        }
        Some(ErrKind::Auth(AuthError::UserExpired)) => {
            advised(Cause::Expired, format!("the user JWT of {client} has expired"))
        }
        Some(ErrKind::Auth(AuthError::AccountExpired)) => {
            advised(Cause::Expired, format!("the JWT of the account of {client} has expired"))
        }
        Some(ErrKind::Auth(AuthError::UserRevoked)) => {
            advised(Cause::Revoked, format!("the user of {client} has been revoked"))
        }
        _ => violation(client, login),
    };
    cx.report(
        finding.and(connection_facts(event)).fact("method", login.credentials.and_then(method)),
    );
    Claim::Mine
}

fn method(credentials: Credentials) -> Option<&'static str> {
    match credentials {
        Credentials::None => None,
        Credentials::UserAlone => Some("user"),
        Credentials::Password => Some("password"),
        Credentials::Token => Some("token"),
        Credentials::Nkey => Some("nkey"),
        Credentials::Jwt => Some("jwt"),
    }
}

fn too_slow(client: &Client, login: &Login, now: Time) -> String {
    match login {
        Login { credentials: None, opened: Some(opened), .. } => {
            format!(
                "{client} sent no CONNECT in the {} that the server waited",
                spoken(now - *opened)
            )
        }
        _ => format!("the login of {client} did not finish in time"),
    }
}

fn violation(client: &Client, login: &Login) -> Finding {
    let (what, fix) = match login.credentials {
        None if login.opened.is_none() => {
            ("credentials".to_owned(), "compare the client's credentials with the server's users")
        }
        None | Some(Credentials::None) if !login.was_accepted => {
            return Finding::error(Cause::NoCredentials, format!("the server requires a login, and {client} sent no credentials"))
                .fix("give the client its password, token, NKey or credentials file; look for an unset variable or a file that is not mounted");
        }
        None | Some(Credentials::None) => {
            ("login without credentials".to_owned(), "give the client credentials")
        }
        Some(Credentials::UserAlone) => (
            "user name without a password".to_owned(),
            "add the password; or, if this is a token, pass it through the library's token option",
        ),
        Some(Credentials::Password) => (
            client
                .user
                .as_ref()
                .map_or("password".to_owned(), |user| format!("user {user} and password")),
            "compare both with the server's `authorization` or `accounts`; in a URL, percent-encode characters such as @ and /",
        ),
        Some(Credentials::Token) => (
            "token".to_owned(),
            "compare it with the server's `authorization { token }`, and look for a line break at the end of a token file",
        ),
        Some(Credentials::Nkey) => (
            "NKey".to_owned(),
            "list its public key among the server's `users`, and sign with the seed that belongs to it",
        ),
        Some(Credentials::Jwt) => (
            "user JWT".to_owned(),
            "read its expiry and issuer with `nsc describe jwt --file FILE`, and give the server its account with `nsc push -a ACCOUNT`",
        ),
    };
    let verdict = if login.was_accepted { "no longer accepts" } else { "does not accept" };
    Finding::error(
        Cause::CredentialsRejected,
        format!("the server {verdict} the {what} that {client} sent"),
    )
    .when(login.was_accepted, |finding| {
        finding.note("the login had worked, so the server's users have changed since")
    })
    .when(login.credentials.is_none(), |finding| {
        finding.at_most(Likely).note("the client's CONNECT was not seen")
    })
    .fix(fix)
    .fix("for the exact reason, read the server's log; start it with `-D` for more detail")
}
