//! Contexts that the `nats` CLI accepts log in to a real server.

mod support;

use std::fs;

use serde_json::{Value, json};
use support::{Operator, Proxy, Raw, Server, merged};
use tempfile::{TempDir, tempdir};

/// A proxy whose lookup has connected with this context. `$SECRETS` is the folder.
async fn looking_up(server: &Server, folder: &TempDir, settings: Value) -> Proxy {
    let file = folder.path().join("context.json");
    fs::write(&file, merged(json!({"url": server.url()}), settings).to_string()).unwrap();
    let proxy = Proxy::builder(server.addr()).flag("--lookup-context", file);
    proxy.env("SECRETS", folder.path()).start_with_lookups(1).await
}

#[tokio::test]
async fn paths_may_hold_variables_and_a_bearer_jwt_needs_no_seed() {
    let (mut operator, folder) = (Operator::generate(), tempdir().unwrap());
    let account = operator.account("APP", json!({}));
    let server = Server::builder().config(operator.config()).start();
    let bearer = account.user_with("bearer", json!({"bearer_token": true}));
    fs::write(folder.path().join("user.creds"), account.user("ann").creds()).unwrap();
    fs::write(folder.path().join("jwt"), format!("{}\r\n", bearer.jwt)).unwrap();
    for settings in [
        json!({"creds": "$SECRETS/user.creds", "ca": "$NATSLEUTH_UNSET"}),
        json!({"creds": "FILE://${SECRETS}/user.creds"}),
        json!({"user_jwt": bearer.jwt, "user_seed": ""}),
        json!({"user_jwt": "file://$SECRETS/jwt"}),
    ] {
        looking_up(&server, &folder, settings).await;
    }
}

#[tokio::test]
async fn a_ca_may_be_a_file_url_and_a_user_needs_no_password() {
    let folder = tempdir().unwrap();
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| folder.path().join(name));
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(&cert, identity.cert.pem()).unwrap();
    fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    let server = Server::builder()
        .config(format!("tls {{ cert_file: {cert:?}, key_file: {key:?}, timeout: 30 }}"))
        .config("authorization { users: [{user: guest}] }")
        .start();
    looking_up(&server, &folder, json!({"user": "guest", "ca": "file://$SECRETS/cert.pem"})).await;
}

#[tokio::test]
async fn an_api_prefix_leads_the_lookup_through_an_import() {
    let server = Server::builder()
        .config(
            r#"accounts {
                SHOP { jetstream: on, users: [{user: shop, password: pw}], exports: [{service: "$JS.API.>"}] }
                APP {
                    users: [{user: app, password: pw}]
                    imports: [{service: {account: SHOP, subject: "$JS.API.>"}, to: "shop.api.>"}]
                }
            }"#,
        )
        .start();
    let consumer = |start: u64| {
        let config = json!({"durable_name": "worker", "deliver_policy": "by_start_sequence", "opt_start_seq": start, "ack_policy": "explicit"});
        json!({"stream_name": "ORDERS", "config": config})
    };
    let mut owner = Raw::connect(server.addr(), json!({"user": "shop", "pass": "pw"})).await;
    owner.create_stream("ORDERS", json!({"subjects": ["orders.>"]})).await;
    owner.api("CONSUMER.DURABLE.CREATE.ORDERS.worker", consumer(5)).await;

    let context = json!({"user": "app", "password": "pw", "jetstream_api_prefix": "shop.api"});
    let proxy = looking_up(&server, &tempdir().unwrap(), context).await;
    let mistake = async || {
        let mut app = Raw::connect(proxy.addr(), json!({"user": "app", "pass": "pw"})).await;
        let subject = "shop.api.CONSUMER.DURABLE.CREATE.ORDERS.worker";
        app.request(subject, &[], &consumer(7).to_string()).await;
    };
    let diagnosis = proxy.provoke_lookup("immutable-consumer-field", mistake).await;
    diagnosis.assert_facts(json!({"current": 5, "requested": 7}));
}
