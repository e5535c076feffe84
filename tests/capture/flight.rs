//! `--flight-recorder`, against a real server.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::tempdir;

use crate::support::{Proxy, Server, Signal, analyze, eventually};
use crate::{ask_for_a_rollup, assert_wireshark_is_content, create_orders, files_in, holds};

#[tokio::test]
async fn the_named_file_alone_reproduces_the_finding_long_after_the_ring_has_turned() {
    let directory = tempdir().unwrap();
    let server = Server::start();
    let builder =
        Proxy::builder(server.addr()).flag("--flight-recorder", directory.path().join("new"));
    let proxy = builder.args(["--flight-ring-size", "256KB", "--flight-file-size", "64KB"]).start();
    create_orders(&mut proxy.raw("admin").await).await;
    let (mut client, mut bystander) = (proxy.raw("checkout").await, proxy.raw("bystander").await);
    client.inbox().await;
    for _ in 0..300 {
        for sender in [&mut client, &mut bystander] {
            sender.publish("filler", &[], [b'x'; 4000]).await;
            sender.flush().await;
        }
    }
    ask_for_a_rollup(&mut client).await;
    let live = proxy.expect_where("the rollup", |it| it.rule() == "rollup-rejected").await;
    assert_ne!(live.cause(), "config-unseen");

    let file = Path::new(live["recording"].as_str().expect("a recording"));
    let found =
        eventually(async || file.metadata().ok()).await.expect("the file, while the proxy runs");
    assert!(found.len() <= 66_000 && found.permissions().mode() & 0o777 == 0o600, "{found:?}");
    assert!(!holds(file, "bystander"));
    let outcome = analyze(file);
    let again = outcome.expect(live.rule(), live.cause());
    assert_eq!(
        (&again["facts"], &again["client"]["name"]),
        (&live["facts"], &live["client"]["name"])
    );
    assert_wireshark_is_content(file);
}

#[tokio::test]
async fn healthy_traffic_is_written_only_on_a_signal() {
    let directory = tempdir().unwrap();
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).flag("--flight-recorder", directory.path()).start();
    let mut clients = [proxy.raw("first").await, proxy.raw("second").await];
    create_orders(&mut clients[0]).await;

    proxy.signal(Signal::USR1);
    proxy.expect_log("the flight recorder wrote").await;
    clients[1].flush().await;
    proxy.stop().assert_success();
    let [dump] = &files_in(directory.path())[..] else { panic!("not exactly one file") };
    assert!(holds(dump, "second") && holds(dump, "STREAM.CREATE.ORDERS"));
    analyze(dump).assert_quiet();
}

#[tokio::test]
async fn the_signal_does_not_end_a_proxy_that_has_no_recorder() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    proxy.signal(Signal::USR1);
    proxy.expect_log("--flight-recorder").await;
    proxy.raw("still-served").await;
}
