//! Decides which lookup may speak for a client.

use super::call::{Api, Domain};
use crate::analyzer::{Client, LookupRequest};
use crate::track::base::login::Identity;
use crate::wire::subject::Name;

/// A lookup that may speak for a client, and what is known of its place in the system.
#[derive(Clone, Default)]
pub struct Candidate {
    pub login: Identity,
    pub account: Option<Name>,
    /// The domain of its server.
    pub domain: Domain,
    /// The domain to ask about clients whose own was not seen.
    pub usual_domain: Domain,
    /// The prefix of an import that it may follow.
    pub imported_prefix: Option<Name>,
    /// Why it is not connected.
    pub outage: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Choice {
    pub index: usize,
    pub api: Api,
    pub assumed: bool,
}

impl Candidate {
    /// A JWT names its account.
    pub fn account_in(login: &Identity) -> Option<Name> {
        if let Identity::Account(key) = login { Some(key.clone()) } else { None }
    }

    /// `None` when that cannot be known.
    fn shares_account_with(&self, client: &Client) -> Option<bool> {
        match (&self.account, &client.account) {
            (Some(own), Some(theirs)) => Some(own == theirs),
            _ => self.logs_in_like(client).then_some(true),
        }
    }

    pub fn logs_in_like(&self, client: &Client) -> bool {
        self.login != Identity::Unseen && self.login == client.login
    }
}

/// An error is a clause for the diagnosis.
pub fn choose(candidates: &[Candidate], request: &LookupRequest) -> Result<Choice, String> {
    let client = &request.client;
    let import = Some(request.realm.prefix()).filter(|_| request.realm.is_imported());
    let cannot_follow =
        |it: &Candidate| import.is_some() && it.imported_prefix.as_deref() != import;
    let known = |candidate: &Candidate| candidate.shares_account_with(client);
    let wanted = request.realm.domain().or_else(|| client.server.domain.as_deref().map(Into::into));
    let sharing =
        candidates.iter().enumerate().filter(|(_, candidate)| known(candidate) == Some(true));
    let best = sharing.min_by_key(|(_, candidate)| {
        (cannot_follow(candidate), candidate.outage.is_some(), candidate.domain != wanted)
    });
    let (index, candidate) = match (best, candidates) {
        (Some(best), _) => best,
        (None, [sole]) if known(sole).is_none() => (0, sole),
        _ if candidates.iter().any(|candidate| known(candidate).is_none()) => {
            return Err("it is not known which of the lookups is in the client's account".into());
        }
        _ => {
            let account = client.account.as_deref().unwrap_or_default();
            return Err(format!("no lookup is in the client's account, {account}"));
        }
    };
    if cannot_follow(candidate) {
        return Err("lookups do not follow imports into other accounts, except by a context's jetstream_api_prefix".into());
    }
    if let Some(outage) = &candidate.outage {
        return Err(outage.clone());
    }
    if let Some(prefix) = import {
        return Ok(Choice { index, api: Api::Imported(prefix.into()), assumed: best.is_none() });
    }
    let saw_info = client.server.version.is_some();
    // A client whose server names no domain may or may not reach the lookup's JetStream.
    let may_be_elsewhere = saw_info && wanted.is_none() && candidate.domain.is_some();
    let domain = if saw_info { wanted } else { wanted.or_else(|| candidate.usual_domain.clone()) };
    Ok(Choice {
        index,
        api: domain
            .filter(|domain| candidate.domain.as_ref() != Some(domain))
            .map_or(Api::Own, Api::Domain),
        assumed: best.is_none() || may_be_elsewhere,
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::track::base::ids::Realm;
    use crate::wire::handshake::Info;

    fn candidate(user: &str, account: Option<&str>) -> Candidate {
        let login = Identity::User(user.into());
        Candidate { login, account: account.map(Into::into), ..Candidate::default() }
    }

    fn request(user: &str, account: Option<&str>, domain: Option<&str>) -> LookupRequest {
        let address = ([127, 0, 0, 1], 1).into();
        let mut client = Client::new(1, address, address);
        client.login = Identity::User(user.into());
        client.inform(Info {
            version: Some("2.15.1".into()),
            remote_account: account.map(Into::into),
            domain: domain.map(Into::into),
            ..Info::default()
        });
        LookupRequest { id: 0, realm: Realm::OWN, client: Arc::new(client), questions: vec![] }
    }

    fn chosen(
        candidates: &[Candidate],
        user: &str,
        account: Option<&str>,
    ) -> Option<(usize, bool)> {
        choose(candidates, &request(user, account, None)).ok().map(|it| (it.index, it.assumed))
    }

    #[test]
    fn the_same_account_or_login_is_certain() {
        let candidates = [candidate("a", Some("A")), candidate("b", Some("B"))];
        assert_eq!(chosen(&candidates, "app", Some("B")), Some((1, false)));
        assert_eq!(chosen(&candidates, "b", None), Some((1, false)));
    }

    #[test]
    fn another_account_is_never_asked() {
        assert_eq!(chosen(&[candidate("a", Some("A"))], "app", Some("B")), None);
        assert_eq!(chosen(&[candidate("a", Some("A"))], "a", Some("B")), None);
    }

    #[test]
    fn only_a_sole_lookup_is_assumed() {
        assert_eq!(chosen(&[candidate("a", Some("A"))], "app", None), Some((0, true)));
        assert_eq!(chosen(&[candidate("a", None)], "app", Some("A")), Some((0, true)));
        assert_eq!(
            chosen(&[candidate("a", None), candidate("b", Some("B"))], "app", Some("A")),
            None
        );
    }

    #[test]
    fn the_clients_domain_is_the_one_asked() {
        let candidates = [Candidate { domain: Some("hub".into()), ..candidate("a", Some("A")) }];
        let choice = |domain| choose(&candidates, &request("a", Some("A"), domain)).unwrap();
        assert_eq!(choice(Some("hub")), Choice { index: 0, api: Api::Own, assumed: false });
        assert_eq!(choice(Some("edge")).api, Api::Domain("edge".into()));
        assert!(choice(None).assumed);
    }
}
