//! Common mistakes, made by real clients on a real server, each with natsleuth's diagnosis.
//! Run it as `scripts/demo`.

mod mistakes;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::io::{IsTerminal, stdout};

use anstream::println;
use anstyle::Style;
use anyhow::{Context, Result, ensure};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use mistakes::{DEVICE_PASSWORD, DEVICE_USER};
use support::{Generation, Outcome, Proxy, Server, eventually, fixture, natsleuth};

/// Makes common NATS mistakes against a real server, and shows natsleuth's diagnoses
#[derive(Parser)]
#[command(bin_name = "scripts/demo")]
struct Options {
    /// Serve the live page, and keep running until Ctrl-C
    #[arg(long)]
    web: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    // Caught, so that the processes and the server's store are cleaned up.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = run(options) => result,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

async fn run(options: Options) -> Result<()> {
    let server = start_server();
    let proxy = start_proxy(&server, options.web);
    println!("nats-server is on {}, behind natsleuth on {}.\n", server.addr(), proxy.addr());
    let mut stage = Stage { proxy: &proxy, shown: 0 };

    find_lost_order(&server).await?;

    let told = mistakes::check_twice_in_batch(proxy.connect("checkout").await).await?;
    heading("A batch checks one subject twice", &told);
    stage.show("wrong-last-sequence/subject-written-earlier-in-batch").await?;

    let told = mistakes::roll_up(proxy.connect("pricing").await).await?;
    heading("A rollup goes to a stream with default settings", &told);
    stage.show("rollup-rejected/rollups-not-allowed").await?;

    let told = mistakes::move_start_sequence(proxy.connect("reporting").await).await?;
    heading("A deploy moves a consumer's start", &told);
    stage.show("immutable-consumer-field/start-position-changed").await?;

    let told = mistakes::ack_before_work(proxy.connect("renderer").await).await?;
    heading("A worker acks first and works afterwards", &told);
    stage.show("redelivery/ack-before-work").await?;

    heading("The same on NATS Streaming, from a packet capture", "nothing");
    show_recording("stan-ack-before-work", "redelivery/ack-before-work")?;

    let told = mistakes::connect_device(proxy.mqtt_addr()).await?;
    heading("An MQTT device joins an account limited to 3 streams", &told);
    stage.show("mqtt-setup-failed/max-streams").await?;

    prove_fix().await?;

    if options.web {
        println!("The live page is at http://{}/", proxy.http_addr());
        println!("Your own clients can connect to {}. Ctrl-C ends the demo.\n", proxy.url());
        loop {
            eventually(async || stage.show_news().then_some(())).await;
        }
    }
    proxy.stop().assert_success();
    println!(
        "Next: run `natsleuth proxy` beside your own server, and point a client at port 14222."
    );
    Ok(())
}

/// Stories are told from a capture, so this scene has a proxy of its own that records one.
async fn find_lost_order(server: &Server) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let capture = folder.path().join("shop.pcapng");
    let proxy = Proxy::builder(server.addr()).flag("--capture", &capture).start();
    let clients = [
        proxy.connect("checkout").await,
        proxy.connect("invoicer").await,
        proxy.connect("warehouse").await,
        proxy.connect("dashboard").await,
    ];
    let told = mistakes::lose_an_order(clients).await?;
    proxy.stop().assert_success();

    heading("Order 4711 is never shipped", &told);
    let story = Outcome::of(
        natsleuth().envs([colour()]).arg("follow").arg(&capture).args(["--contains", "4711"]),
    );
    ensure!(
        story.stdout.contains("max_msgs of 3 pushed it out"),
        "the order was not found: {story}"
    );
    println!("$ natsleuth follow shop.pcapng --contains 4711\n{}\n", story.stdout.trim());
    Ok(())
}

/// The rollup once more, recorded on a server that has not seen it yet.
async fn prove_fix() -> Result<()> {
    let (folder, server) = (tempfile::tempdir()?, Server::start());
    let capture = folder.path().join("prices.pcapng");
    let proxy = Proxy::builder(server.addr()).flag("--capture", &capture).start();
    let told = mistakes::roll_up(proxy.connect("pricing").await).await?;
    proxy.stop().assert_success();

    heading("The rollup again, replayed without its fix and with it", &told);
    let mut replay = natsleuth();
    replay.envs([colour()]).env("NATS_SERVER", Generation::Latest.binary());
    let proof = Outcome::of(replay.arg("replay").arg(&capture).arg("--apply-fixes"));
    ensure!(proof.status.success() && proof.stdout.contains("; 1 fixed"), "no proof: {proof}");
    println!("$ natsleuth replay prices.pcapng --apply-fixes\n{}\n", proof.stdout.trim());
    Ok(())
}

fn start_server() -> Server {
    let accounts = format!(
        "accounts {{
            SHOP {{ jetstream: enabled, users: [{{ user: shop }}] }}
            DEVICES {{
                jetstream {{ max_streams: 3 }}
                users: [{{ user: {DEVICE_USER}, password: {DEVICE_PASSWORD} }}]
            }}
        }}
        no_auth_user: shop"
    );
    Server::builder().name("demo").mqtt().config(accounts).start()
}

fn start_proxy(server: &Server, web: bool) -> Proxy {
    let lookup = format!("nats://{DEVICE_USER}:{DEVICE_PASSWORD}@{}", server.addr());
    let (name, value) = colour();
    let proxy = Proxy::builder(server.addr()).human().env(name, value);
    let proxy = proxy.mqtt(server.mqtt_addr()).flag("--lookup", lookup);
    if web { proxy.http().start() } else { proxy.start() }
}

/// natsleuth's output passes through this program, so it cannot tell where that ends up.
fn colour() -> (&'static str, &'static str) {
    (if stdout().is_terminal() { "CLICOLOR_FORCE" } else { "NO_COLOR" }, "1")
}

fn heading(mistake: &str, told: &str) {
    let style = Style::new().bold().underline();
    println!("{style}{mistake}. The client is told: {told}{style:#}\n");
}

/// The last line of the diagnosis `RULE/CAUSE`.
fn signature(diagnosis: &str) -> String {
    format!("natsleuth explain {diagnosis}\n")
}

/// Passes the proxy's output on, a scene at a time.
struct Stage<'a> {
    proxy: &'a Proxy,
    shown: usize,
}

impl Stage<'_> {
    async fn show(&mut self, expected: &str) -> Result<()> {
        let came = || self.proxy.stdout()[self.shown..].contains(&signature(expected));
        let came = eventually(async || came().then_some(())).await;
        self.show_news();
        came.with_context(|| {
            format!("{expected} did not come; natsleuth logged:\n{}", self.proxy.stderr())
        })
    }

    fn show_news(&mut self) -> bool {
        let output = self.proxy.stdout();
        let news = output[self.shown..].trim();
        if !news.is_empty() {
            println!("{news}\n");
        }
        self.shown = output.len();
        !news.is_empty()
    }
}

fn show_recording(name: &str, expected: &str) -> Result<()> {
    let outcome = Outcome::of(natsleuth().envs([colour()]).arg("analyze").arg(fixture(name)));
    ensure!(outcome.stdout.contains(&signature(expected)), "{expected} did not come: {outcome}");
    println!("{}\n", outcome.stdout.trim());
    Ok(())
}
