//! Argon2id, at the library's defaults (19 MiB, two passes).

use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio::sync::Semaphore;
use trama_shared::{Error, Result, schema};

const LENGTH: std::ops::RangeInclusive<usize> = 8..=1024;

/// A password as it is offered at login.
#[derive(Clone, Deserialize)]
pub struct Password(SecretString);
schema!(for Password: {"type": "string", "format": "password"});

/// A password that is good enough to be set.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct NewPassword(Password);
schema!(for NewPassword: {"type": "string", "format": "password", "minLength": LENGTH.start(), "maxLength": LENGTH.end()});

impl TryFrom<String> for NewPassword {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match LENGTH.contains(&text.chars().count()) {
            true => Ok(Self(Password(text.into()))),
            false => Err(format!("must have {} to {} characters", LENGTH.start(), LENGTH.end())),
        }
    }
}

impl NewPassword {
    pub async fn hash(self) -> Result<String> {
        off_thread(move || self.0.hash_now()).await?
    }
}

impl Password {
    /// Takes as long without a hash as with one, so timing does not tell which accounts exist.
    pub async fn matches(self, hash: Option<String>) -> Result<bool> {
        let check = move || match hash {
            Some(hash) => {
                let hash = PasswordHash::new(&hash).map_err(Error::internal)?;
                Ok(Argon2::default().verify_password(self.0.expose_secret().as_bytes(), &hash).is_ok())
            }
            None => self.hash_now().map(|_| false),
        };
        off_thread(check).await?
    }

    fn hash_now(&self) -> Result<String> {
        Ok(Argon2::default().hash_password(self.0.expose_secret().as_bytes()).map_err(Error::internal)?.to_string())
    }
}

/// Few at a time, so that a flood of logins takes neither all the memory nor all the cores.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    static SLOTS: Semaphore = Semaphore::const_new(2);
    let _slot = SLOTS.acquire().await.map_err(Error::internal)?;
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}
