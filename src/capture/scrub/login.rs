//! What may stay of a login. NATS and MQTT differ only in where its parts lie.

use super::json::{self, Fate};
use super::mask::{BLANK, Masker};
use crate::wire::handshake::Connect;

/// Anything that is not known to be harmless goes, whatever its key's case or escapes.
pub fn mask_connect(object: &mut [u8], masker: &Masker) {
    let login = Connect::parse(object);
    if !json::mask(object, &|key, text| fate(login.as_ref(), key, text), masker) {
        object.fill(BLANK);
    }
}

/// Masks a field of an MQTT CONNECT, which is called `key` in a NATS one.
pub fn mask_mqtt_field(login: &Connect, key: &str, field: &mut [u8], masker: &Masker) {
    fate(Some(login), key, &String::from_utf8_lossy(field)).apply(field, masker);
}

/// Parts that were equal stay equal, so that a masked login is read as the real one was.
fn fate(login: Option<&Connect>, key: &str, text: &str) -> Fate {
    let is_secret = login.map_or(key == "user", |login| login.is_secret(text));
    let is_repeated = || {
        let others = login.iter().flat_map(|it| [&it.user, &it.name, &it.auth_token]);
        others.flatten().any(|other| other == text)
    };
    match key {
        "auth_token" | "jwt" => Fate::Credential,
        "pass" if is_repeated() => Fate::Credential,
        "user" | "name" if is_secret => Fate::Credential,
        "user" | "name" | "lang" | "version" | "protocol" | "nkey" | "account" => Fate::Search,
        _ => Fate::Blank,
    }
}
