//! What the network does to datagrams and to TCP segments, and a count of each fault.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use tickcast_wire::Channel;

use crate::US;

/// Chances are per datagram or per segment. The default has no faults.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FaultRates {
    pub(crate) loss: f64,
    /// The chance that a run of up to 30 losses starts.
    pub(crate) bursts: f64,
    pub(crate) reordering: f64,
    /// How long a reordered or duplicated datagram may be held back.
    pub(crate) lateness_ns: u64,
    pub(crate) duplication: f64,
    pub(crate) damage: f64,
    pub(crate) noise: f64,
    /// The chance that a segment is lost, and so holds up its connection for 200 ms.
    pub(crate) stalls: f64,
    /// The chance that a connection is reset at some byte of a segment.
    pub(crate) cuts: f64,
}

#[derive(Clone)]
pub(crate) struct Datagram {
    pub(crate) channel: Channel,
    pub(crate) line: usize,
    pub(crate) bytes: Rc<[u8]>,
    /// A publisher sent these very bytes.
    pub(crate) genuine: bool,
}

/// The way to one subscriber.
#[derive(Default)]
pub(crate) struct Path {
    /// By time of arrival, then order of sending.
    pub(crate) arriving: BTreeMap<(u64, u64), Datagram>,
    /// How many datagrams each line is yet to lose.
    pub(crate) dropping: [u32; 2],
    pub(crate) deaf_until_ns: u64,
    sent: u64,
}

pub(crate) struct Network {
    pub(crate) rng: Rng,
    pub(crate) rates: FaultRates,
    pub(crate) delay_ns: u64,
    /// How often each fault has happened, by name.
    pub(crate) faults: BTreeMap<&'static str, u64>,
}

impl Network {
    pub(crate) fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), rates: FaultRates::default(), delay_ns: 50 * US, faults: BTreeMap::new() }
    }

    pub(crate) fn count(&mut self, fault: &'static str) {
        *self.faults.entry(fault).or_default() += 1;
    }

    pub(crate) fn happens(&mut self, fault: &'static str, chance: f64) -> bool {
        let happens = chance > 0.0 && self.rng.f64() < chance;
        if happens {
            self.count(fault);
        }
        happens
    }

    pub(crate) fn carry(&mut self, mut datagram: Datagram, path: &mut Path, now_ns: u64) {
        let (rates, line) = (self.rates, datagram.line);
        if self.happens("burst", rates.bursts) {
            path.dropping[line] = self.rng.u32(2..=30);
        }
        if path.dropping[line] > 0 || now_ns < path.deaf_until_ns || self.happens("loss", rates.loss) {
            path.dropping[line] = path.dropping[line].saturating_sub(1);
            return self.count("dropped");
        }
        // Line B is the longer way.
        let due_ns = now_ns + self.delay_ns + line as u64 * 100 * US;
        let mut arrive = |at_ns, datagram| {
            path.sent += 1;
            path.arriving.insert((at_ns, path.sent), datagram);
        };
        if self.happens("noise", rates.noise) {
            let bytes = (0..self.rng.usize(..200)).map(|_| self.rng.u8(..)).collect();
            arrive(due_ns, Datagram { bytes, genuine: false, ..datagram });
        }
        if self.happens("duplicate", rates.duplication) {
            arrive(due_ns + self.rng.u64(..=rates.lateness_ns), datagram.clone());
        }
        if self.happens("damage", rates.damage) {
            let (mut bytes, at) = (datagram.bytes.to_vec(), self.rng.usize(..datagram.bytes.len()));
            match self.rng.u8(..4) {
                0 => bytes.clear(),
                1 => bytes.truncate(at),
                _ => bytes[at] ^= self.rng.u8(1..),
            }
            datagram.bytes = bytes.into();
            datagram.genuine = false;
        }
        let late = self.happens("reordering", rates.reordering);
        arrive(due_ns + if late { self.rng.u64(..=rates.lateness_ns) } else { 0 }, datagram);
    }
}
