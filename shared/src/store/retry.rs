//! Trying again when writers collide.

use std::time::Duration;

use super::contended;
use crate::{Kind, Result};

/// Runs `attempt`, which reads and then writes, again for as long as other writers get in between.
pub async fn retry<T, F: Future<Output = Result<T>>>(mut attempt: impl FnMut() -> F) -> Result<T> {
    let mut backoff = Backoff::default();
    loop {
        match attempt().await {
            Err(error) if error.kind == Kind::Contended => backoff.wait().await?,
            outcome => return outcome,
        }
    }
}

/// Random, growing pauses that pull colliding writers apart. It gives up after about two seconds.
#[derive(Default)]
pub(crate) struct Backoff {
    tries: u32,
}

impl Backoff {
    const IMMEDIATE: u32 = 2;
    const MAX_TRIES: u32 = 40;
    const LONGEST_MILLIS: u64 = 128;

    pub async fn wait(&mut self) -> Result<()> {
        self.tries += 1;
        if self.tries > Self::MAX_TRIES {
            return Err(contended());
        }
        if self.tries > Self::IMMEDIATE {
            let longest = Self::LONGEST_MILLIS.min(1 << (self.tries - Self::IMMEDIATE));
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..longest))).await;
        }
        Ok(())
    }
}
