//! Who a connection logged in as.

use ring::digest::{SHA256, digest};

use crate::wire::handshake::{Connect, account_of_jwt};
use crate::wire::subject::Name;

/// The best that is known of a connection's account. It is never the client's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Identity {
    /// As the server names it, or as the user's JWT does.
    Account(Name),
    User(Name),
    Nkey(Name),
    Token(TokenHash),
    Anonymous,
    /// The login was not seen.
    #[default]
    Unseen,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TokenHash(Box<[u8]>);

/// A short token can be found from its hash by guessing, so the hash is not shown either.
impl std::fmt::Debug for TokenHash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl Identity {
    pub fn of(connect: &Connect) -> Self {
        // The server takes a JWT in the token's place too.
        let jwt = connect.jwt.as_ref().or(connect.auth_token.as_ref());
        if let Some(account) = jwt.and_then(|jwt| account_of_jwt(jwt)) {
            Self::Account(shortened(&account).into())
        } else if let Some(nkey) = &connect.nkey {
            Self::Nkey(shortened(nkey).into())
        } else if let Some(user) = &connect.user {
            Self::User(shortened(user).into())
        } else if let Some(token) = jwt {
            Self::Token(TokenHash(digest(&SHA256, token.as_bytes()).as_ref().into()))
        } else {
            Self::Anonymous
        }
    }
}

/// A name from a handshake, cut to what is worth keeping for each connection.
pub fn shortened(text: &str) -> String {
    const LONGEST: usize = 256;
    text.chars().take(LONGEST).collect()
}
