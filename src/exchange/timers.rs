//! The table of an exchange's timers. A driver is only ever told the earliest.

use std::time::SystemTime;

#[derive(Clone, Copy)]
pub(super) enum Timer {
    /// Stop waiting for the store.
    Store,
    /// The caller's stream has been silent for a while.
    Ping,
    /// Stop waiting for the end of a response that has had its last event.
    Linger,
}

impl Timer {
    const ALL: [Self; 3] = [Self::Store, Self::Ping, Self::Linger];
}

#[derive(Default)]
pub(super) struct Timers([Option<SystemTime>; Timer::ALL.len()]);

impl Timers {
    pub fn set(&mut self, timer: Timer, time: SystemTime) {
        self.0[timer as usize] = Some(time);
    }

    pub fn stop(&mut self, timer: Timer) {
        self.0[timer as usize] = None;
    }

    pub fn earliest(&self) -> Option<SystemTime> {
        self.0.iter().flatten().copied().min()
    }

    /// Stops the timers that have run out by `now`, and returns them.
    pub fn take_expired(&mut self, now: SystemTime) -> Vec<Timer> {
        let mut expired = Vec::new();
        for timer in Timer::ALL {
            if self.0[timer as usize].take_if(|time| *time <= now).is_some() {
                expired.push(timer);
            }
        }
        expired
    }
}
