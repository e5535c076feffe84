//! Core subscribers that come and go, each with one subscription.

use fastrand::Rng;
use serde_json::json;

use crate::peer::{Peer, matches};
use crate::support::Proxy;
use crate::truth::Message;

#[derive(Default)]
pub struct Subscribers {
    all: Vec<Subscriber>,
    /// Which of them published the latest message.
    publisher: Option<usize>,
}

struct Subscriber {
    name: String,
    peer: Peer,
    filter: String,
    sid: u64,
    echo: bool,
    is_in_group: bool,
    /// After so many messages it is unsubscribed.
    most: Option<usize>,
    /// Why it can get no message at all.
    barred: Option<&'static str>,
    ended: Option<&'static str>,
    is_connected: bool,
}

impl Subscribers {
    pub async fn join(&mut self, random: &mut Rng, prefix: &str, proxy: &Proxy) {
        let (name, echo) = (format!("s{}", self.all.len()), random.u8(..3) > 0);
        let user = ["app", "app", "app", "app", "deaf", "stranger"][random.usize(..6)];
        // A wildcard would be allowed, and then silently get less.
        let ending =
            if user == "deaf" { "a" } else { ["a", "b", "*", ">", "a.>"][random.usize(..5)] };
        let (filter, is_in_group) = (format!("{prefix}.{ending}"), random.u8(..3) == 0);

        let mut peer = Peer::connect(proxy.addr(), &name, user, json!({"echo": echo})).await;
        let sid = peer
            .raw
            .subscribe(&format!("{filter} {}", if is_in_group { "group" } else { "" }))
            .await;
        let most = (random.u8(..4) == 0).then(|| random.usize(1..4));
        if let Some(most) = most {
            peer.raw.send(format!("UNSUB {sid} {most}\r\n")).await;
        }
        peer.flush().await;
        let barred = match std::mem::take(&mut peer.was_denied) {
            true => Some("denied"),
            false => (user == "stranger").then_some("other-account"),
        };
        self.all.push(Subscriber {
            name,
            peer,
            filter,
            sid,
            echo,
            is_in_group,
            most,
            barred,
            ended: None,
            is_connected: true,
        });
    }

    pub async fn leave(&mut self, random: &mut Rng) {
        let Some(subscriber) = random.choice(&mut self.all).filter(|it| it.is_connected) else {
            return;
        };
        if random.bool() {
            subscriber.peer.raw.send(format!("UNSUB {}\r\n", subscriber.sid)).await;
            subscriber.peer.flush().await;
            subscriber.ended.get_or_insert("unsubscribed");
        } else {
            subscriber.peer.close().await;
            subscriber.is_connected = false;
            subscriber.ended.get_or_insert("disconnected");
        }
    }

    /// Now and then, one of them is to publish the next message.
    pub fn publisher(&mut self, random: &mut Rng) -> Option<&mut Peer> {
        let is_able =
            |place: &usize| self.all[*place].is_connected && self.all[*place].barred.is_none();
        self.publisher =
            random.choice(0..self.all.len()).filter(is_able).filter(|_| random.u8(..3) == 0);
        Some(&mut self.all[self.publisher?].peer)
    }

    pub async fn note_publish(&mut self, message: &mut Message) {
        for (place, subscriber) in self.all.iter_mut().enumerate() {
            if !matches(&subscriber.filter, &message.subject) {
                continue;
            }
            if subscriber.is_connected {
                subscriber.peer.flush().await;
            }
            let outcome = match subscriber.barred.or(subscriber.ended) {
                _ if subscriber.peer.received.contains(&message.body) => "delivered",
                _ if message.is_denied => "denied",
                Some(reason) => reason,
                None if self.publisher == Some(place) && !subscriber.echo => "no-echo",
                None if subscriber.is_in_group => "other-member",
                None => panic!("{} did not get {}", subscriber.name, message.body),
            };
            message.subscribers.insert(subscriber.name.clone(), outcome.into());
            if subscriber.most == Some(subscriber.peer.received.len()) {
                subscriber.ended.get_or_insert("unsubscribed");
            }
        }
    }

    /// Adds those who came after each publish.
    pub fn add_truth(&self, messages: &mut [Message]) {
        for message in messages {
            for subscriber in self.all.iter().filter(|it| matches(&it.filter, &message.subject)) {
                let barred = message.is_denied.then_some("denied").or(subscriber.barred);
                let outcome = barred.unwrap_or("not-yet-subscribed");
                message.subscribers.entry(subscriber.name.clone()).or_insert(outcome.into());
            }
        }
    }
}
