//! A healthy client in the storm's account. Its acks make natsleuth take that account's lock.

use std::net::SocketAddr;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::client::{Client, Security};

const PAUSE: Duration = Duration::from_millis(5);

pub struct Innocent {
    stop: Sender<()>,
    thread: JoinHandle<Duration>,
}

impl Innocent {
    /// Returns once the first round trip is done.
    pub fn start(addr: SocketAddr) -> Self {
        let ((stop, stopped), (ready, is_ready)) = (mpsc::channel(), mpsc::channel());
        let thread = thread::spawn(move || {
            let mut client = Client::connect(addr, &Security::Plain);
            let stream = json!({"name": "CALM", "subjects": ["calm"], "storage": "memory"});
            client.api("STREAM.CREATE.CALM", &stream.to_string());
            client.subscribe("calm-deliveries");
            let config = json!({"name": "calm", "deliver_subject": "calm-deliveries", "ack_policy": "explicit"});
            let consumer = json!({"stream_name": "CALM", "config": config});
            client.api("CONSUMER.CREATE.CALM.calm", &consumer.to_string());
            round_trip(&mut client);
            ready.send(()).unwrap();
            let mut worst = Duration::ZERO;
            while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                worst = worst.max(round_trip(&mut client));
            }
            worst
        });
        is_ready.recv().unwrap();
        Self { stop, thread }
    }

    pub fn worst_round_trip(self) -> Duration {
        drop(self.stop);
        self.thread.join().unwrap()
    }
}

/// Publishes to the stream, gets the stream's ack and the consumer's delivery, and acks that.
fn round_trip(client: &mut Client) -> Duration {
    let started = Instant::now();
    client.outbox.publish("calm", format!("{}.stored", client.inbox), b"hello");
    client.send();
    let mut received = 0;
    while received < 2 {
        received += client.receive_some(|message, outbox| {
            if !message.reply.is_empty() {
                outbox.publish(message.reply, "", b"+ACK");
            }
        });
    }
    client.send();
    started.elapsed()
}
