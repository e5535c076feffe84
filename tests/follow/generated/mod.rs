//! Random systems on a real server. Their truth is what the clients got, and what the server says
//! when it is asked past the proxy. `FOLLOW_SEEDS=100..200` tries others.

mod consumers;
mod stream;
mod subscribers;

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::Value;
use tempfile::tempdir;

use self::consumers::Consumers;
use self::stream::Stream;
use self::subscribers::Subscribers;
use crate::support::{Proxy, Server};
use crate::truth::{Score, Truth};
use crate::{client_name, follow};

const ACCOUNTS: &str = r#"accounts {
    SHOP { jetstream: enabled, users: [
        { user: app, password: test-only }
        { user: mute, password: test-only, permissions: { publish: { deny: "*.b" } } }
        { user: deaf, password: test-only, permissions: { subscribe: { deny: "*.a" } } }
    ] }
    OTHER { users: [{ user: stranger, password: test-only }] }
}"#;
const STEPS: usize = 70;
const AT_ONCE: usize = 12;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("FOLLOW_SEEDS") else { return 0..12 };
    let (first, end) = range.split_once("..").expect("a range, such as 100..200");
    first.parse().unwrap()..end.parse().unwrap()
}

#[tokio::test]
async fn fates_agree_with_what_the_clients_and_the_server_report() {
    let server = Server::builder().config(ACCOUNTS).start();
    let mut score = Score::default();
    for seeds in Vec::from_iter(seeds()).chunks(AT_ONCE) {
        let proxies = seeds.iter().map(|_| {
            let folder = tempdir().unwrap();
            (
                Proxy::builder(server.addr())
                    .flag("--capture", folder.path().join("capture"))
                    .start(),
                folder,
            )
        });
        let proxies: Vec<_> = proxies.collect();
        let runs = seeds.iter().zip(&proxies).map(|(seed, (proxy, _))| run(*seed, &server, proxy));
        let truths = join_all(runs).await;

        for ((seed, truth), (proxy, folder)) in seeds.iter().zip(truths).zip(proxies) {
            proxy.stop().assert_success();
            let selector = format!("shop{seed}.>");
            let stories: Vec<Value> =
                follow(&folder.path().join("capture"), &["--subject", &selector, "--payloads"]);
            assert_eq!(stories.len(), truth.messages.len(), "seed {seed}");
            score.add(&format!("seed {seed}"), &truth, &stories, client_name);
        }
    }
    score.assert_right(98);
}

async fn run(seed: u64, server: &Server, proxy: &Proxy) -> Truth {
    let random = &mut Rng::with_seed(seed);
    let mut stream = Stream::create(seed, random, server, proxy).await;
    let mut consumers = Consumers::new(proxy).await;
    let mut subscribers = Subscribers::default();
    for _ in 0..STEPS {
        match random.u8(..100) {
            0..40 => {
                let publisher = subscribers.publisher(random);
                stream.publish(random, publisher).await;
                subscribers.note_publish(stream.messages.last_mut().unwrap()).await;
            }
            40..45 => stream.remove(random).await,
            45..53 => consumers.create(random, &mut stream).await,
            53..59 => consumers.change(random, &mut stream).await,
            59..82 => consumers.work(random, &stream).await,
            82..93 => subscribers.join(random, &stream.prefix, proxy).await,
            _ => subscribers.leave(random).await,
        }
    }
    // Nothing must be about to expire when the server is asked what it still has.
    let rest = if stream.has_expiry { 2000 } else { 200 };
    tokio::time::sleep(Duration::from_millis(rest)).await;
    stream.admin.flush().await;

    subscribers.add_truth(&mut stream.messages);
    consumers.add_truth(&mut stream).await;
    Truth { messages: stream.messages }
}
