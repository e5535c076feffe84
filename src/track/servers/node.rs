//! One server, through its restarts: who is connected, and the signs that it has failed.

use std::sync::Arc;
use std::time::Duration;

use super::advertised::{Advertised, Url};
use super::event::{Comeback, Server};
use super::hangup::{Dismissed, Hangup};
use super::link::{Pulse, Run};
use super::silence::Silence;
use crate::time::Time;
use crate::wire::handshake::Info;

/// A dying server's closes, the last of its bytes and the others' INFOs all come within this time.
pub const AT_ONCE: Duration = Duration::from_secs(1);

pub struct Node {
    pub server: Server,
    pub pulse: Arc<Pulse>,
    /// Clients that have logged in, which a port check never does.
    pub connected: u64,
    /// It sends INFO to whoever connects, unlike a port that waits for TLS or WebSocket.
    pub greets_first: bool,
    /// When it told a pull that it is shutting down.
    pub farewell: Option<Time>,
    pub hangup: Option<Hangup>,
    pub silence: Option<Silence>,
    /// When it announced lame-duck mode, unless that has been passed on.
    pub lame_duck: Option<Time>,
    /// When its present run was first seen, unless that has been dealt with.
    pub new_run: Option<Time>,
    /// The fault that has been announced, until the node is back.
    pub away: Option<Away>,
    /// Its entry in `connect_urls`, once that has been dropped.
    pub url: Option<String>,
    /// The cluster announced its going with no list that shows it, and so will its return.
    pub was_announced: bool,
}

#[derive(Clone, Copy)]
pub struct Away {
    pub how: Absence,
    pub since: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    Lost,
    Frozen,
    Planned,
}

impl Node {
    pub fn new(server: Server, pulse: Arc<Pulse>) -> Self {
        Self {
            server,
            pulse,
            connected: 0,
            greets_first: false,
            farewell: None,
            hangup: None,
            silence: None,
            lame_duck: None,
            new_run: None,
            away: None,
            url: None,
            was_announced: false,
        }
    }

    /// Whether a server with another id is this one, started again.
    pub fn is_succeeded_by(&self, address: &str, info: &Info) -> bool {
        match (self.server.info.configured_name(), info.configured_name()) {
            (Some(own), Some(others)) if own == others || info.cluster.is_some() => own == others,
            // Nodes of a cluster can share the address of a load balancer.
            _ => self.server.address == address && (info.cluster.is_none() || self.connected == 0),
        }
    }

    pub fn start_again(&mut self, now: Time, server: Server) {
        let run = if self.server.info.server_id.is_some() {
            Run::AfterRestart
        } else {
            Run::AfterUnnamed
        };
        self.pulse = Pulse::new(self.pulse.system, run);
        (self.server, self.connected, self.new_run) = (server, 0, Some(now));
        (self.silence, self.farewell) = (None, None);
    }

    pub fn is_leaving(&self) -> bool {
        self.lame_duck.is_some() || self.is_away(Absence::Planned)
    }

    pub fn is_away(&self, how: Absence) -> bool {
        self.away.is_some_and(|away| away.how == how)
    }

    pub fn dismiss(&mut self, now: Time, dismissed: Dismissed) {
        // Closes by an earlier run have proved harmless, and one long before was that client's own affair.
        let is_new_run = self.away.is_none() && self.new_run.take().is_some();
        self.hangup.take_if(|it| is_new_run || (now - it.last > AT_ONCE && it.refused.is_none()));
        let hangup = self.hangup.get_or_insert_with(|| Hangup::new(now));
        hangup.was_orderly |= self.farewell.is_some_and(|at| now - at <= AT_ONCE);
        hangup.add(now, dismissed);
    }

    /// Drops the signs that the server has since refuted by speaking.
    pub fn dispel(&mut self) {
        let heard = self.pulse.heard();
        self.silence.take_if(|silence| heard >= silence.since());
        if self.new_run.is_none() && !self.is_away(Absence::Lost) {
            self.hangup.take_if(|hangup| heard - hangup.last > AT_ONCE);
        }
    }

    /// Whether its trouble began at about that time.
    pub fn went_at(&self, time: Time) -> bool {
        let mut began = self.hangup.iter().map(|it| it.first).chain(self.away.map(|it| it.since));
        began.any(|at| at.abs_diff(time) <= 2 * AT_ONCE)
    }

    /// Whether it is the node that a missing entry of `connect_urls` stands for. Behind NAT the
    /// addresses differ, and then it takes the time.
    pub fn answers_for(&self, missing: &Url, advertised: &Advertised) -> bool {
        match advertised.get(&self.server.address) {
            // A node with several interfaces has an entry for each, and they go together.
            Some(own) => own.is_missing && own.changed == missing.changed,
            None => self.went_at(missing.changed) || self.is_away(Absence::Frozen),
        }
    }

    /// Whether it has been seen to be back, and when.
    pub fn comeback(&self, now: Time, advertised: &Advertised) -> Option<(Comeback, Time)> {
        let (away, heard) = (self.away?, self.pulse.heard());
        let last_word = self.hangup.as_ref().map_or(away.since, |hangup| hangup.last);
        let has_spoken = match away.how {
            Absence::Lost => heard - last_word > AT_ONCE,
            Absence::Frozen => heard >= away.since,
            Absence::Planned => false,
        };
        if let Some(at) = self.new_run {
            return Some((Comeback::NewRun, at));
        }
        if has_spoken {
            return Some((Comeback::SameRun, heard));
        }
        match advertised.get(self.url.as_ref()?) {
            Some(entry) => (!entry.is_missing).then_some((Comeback::Listed, entry.changed)),
            None => Some((Comeback::Listed, now)),
        }
    }

    pub fn weight(&self) -> usize {
        let Info { server_name, connect_urls, .. } = &*self.server.info;
        let texts = connect_urls.iter().chain(server_name).map(|it| size_of_val(it) + it.len());
        size_of::<(Self, Info, Pulse)>()
            + texts.sum::<usize>()
            + self.hangup.as_ref().map_or(0, Hangup::weight)
    }
}
