//! Making, signing, hashing and sealing secrets.

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey},
    digest, hmac,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Error, Result, ids::Uuid, store::to_json, time::Time};

pub(crate) fn digest(value: &impl Serialize) -> digest::Digest {
    digest::digest(&digest::SHA256, to_json(value).as_bytes())
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

/// As the runtime API writes the hash of a value, whose keys are sorted first.
pub fn tagged_hash(value: &Value) -> String {
    format!("sha256:{}", hex::encode(digest(value)))
}

/// The SHA-256 of a value's JSON. It stands in the store for tokens and for requests.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(String);

impl Fingerprint {
    pub fn of(value: &impl Serialize) -> Self {
        Self(BASE64.encode(digest(value)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

const SECRET_BYTES: usize = 24;

/// A new random token that also spells `ids`, so that its records load without a lookup.
pub fn mint(prefix: &str, ids: &[Uuid]) -> SecretString {
    let mut bytes = vec![0; SECRET_BYTES];
    getrandom::fill(&mut bytes).expect("the operating system has a random number generator");
    bytes.extend(ids.iter().flat_map(Uuid::as_bytes));
    format!("{prefix}{}", BASE64.encode(bytes)).into()
}

/// The ids that a token from [`mint`] spells. They prove nothing until its fingerprint has been matched.
pub fn spelled_ids<const N: usize>(prefix: &str, token: &str) -> Option<[Uuid; N]> {
    let bytes = BASE64.decode(token.strip_prefix(prefix)?).ok()?;
    let (ids, rest) = bytes.get(SECRET_BYTES..)?.as_chunks();
    let ids: [[u8; 16]; N] = ids.try_into().ok().filter(|_| rest.is_empty())?;
    Some(ids.map(Uuid::from_bytes))
}

/// The claims of one kind of JWT. Each kind has its own key, so none passes for another.
pub trait Claims: Serialize + DeserializeOwned {
    const PURPOSE: &'static str;
}

#[derive(Serialize, Deserialize)]
struct Expiring<C> {
    exp: i64,
    #[serde(flatten)]
    claims: C,
}

pub enum Rejection {
    Invalid,
    Expired,
}

/// A secret that Trama must be able to use again, encrypted with AES-256-GCM.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sealed(String);

/// Signs with keys derived from the deployment's newest secret.
pub struct Signer {
    root: hmac::Key,
    /// They only open what they have sealed.
    retired: Vec<hmac::Key>,
    validation: Validation,
}

impl Signer {
    pub fn is_sound(secrets: &str) -> bool {
        secrets.split_whitespace().map(str::len).min() >= Some(32)
    }

    /// From one or more secrets with white space between, the newest first.
    pub fn new(secrets: &SecretString) -> Self {
        let key = |secret: &str| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let mut secrets = secrets.expose_secret().split_whitespace();
        let mut validation = Validation::new(Algorithm::HS256);
        // Expiry is checked against the context's clock instead.
        validation.validate_exp = false;
        validation.required_spec_claims.clear();
        Self { root: key(secrets.next().unwrap_or_default()), retired: secrets.map(key).collect(), validation }
    }

    /// A secret for one purpose, which reveals nothing of the others.
    pub fn derive(&self, purpose: &str) -> SecretString {
        BASE64.encode(hmac::sign(&self.root, purpose.as_bytes())).into()
    }

    /// Unlike a plain fingerprint, it cannot be guessed at by someone who has only the table: for what may hold a password.
    pub fn fingerprint(&self, value: &impl Serialize) -> Fingerprint {
        Fingerprint(BASE64.encode(hmac::sign(&self.root, to_json(&[value]).as_bytes())))
    }

    fn sealing_key(root: &hmac::Key) -> Option<RandomizedNonceKey> {
        RandomizedNonceKey::new(&AES_256_GCM, hmac::sign(root, b"sealing").as_ref()).ok()
    }

    /// It opens only for the same `place`, so it cannot be copied to another.
    pub fn seal(&self, place: &impl Serialize, secret: &str) -> Result<Sealed> {
        let mut bytes = secret.as_bytes().to_vec();
        let nonce = Self::sealing_key(&self.root)
            .and_then(|key| key.seal_in_place_append_tag(Aad::from(digest(place)), &mut bytes).ok());
        let nonce = nonce.ok_or_else(|| anyhow::anyhow!("a secret could not be encrypted"))?;
        Ok(Sealed(BASE64.encode([&nonce.as_ref()[..], &bytes].concat())))
    }

    /// Gives nothing for what another deployment sealed.
    pub fn open(&self, place: &impl Serialize, sealed: &Sealed) -> Option<SecretString> {
        [&self.root].into_iter().chain(&self.retired).find_map(|root| {
            let mut bytes = BASE64.decode(&sealed.0).ok()?;
            let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
            let text =
                Self::sealing_key(root)?.open_in_place(Nonce::from(&*nonce), Aad::from(digest(place)), rest).ok()?;
            Some(str::from_utf8(text).ok()?.into())
        })
    }

    pub fn sign<C: Claims>(&self, claims: &C, expires: Time) -> Result<String> {
        EncodingKey::from_secret(self.derive(C::PURPOSE).expose_secret().as_bytes())
            .and_then(|key| {
                jsonwebtoken::encode(&Header::default(), &Expiring { exp: expires.seconds(), claims }, &key)
            })
            .map_err(Error::internal)
    }

    /// The claims, and when they expire.
    pub fn verify<C: Claims>(&self, token: &str, now: Time) -> Result<(C, Time), Rejection> {
        let Expiring { exp, claims } = DecodingKey::from_secret(self.derive(C::PURPOSE).expose_secret().as_bytes())
            .and_then(|key| jsonwebtoken::decode(token, &key, &self.validation))
            .map_err(|_| Rejection::Invalid)?
            .claims;
        let expires = Time::from_seconds(exp);
        if now < expires { Ok((claims, expires)) } else { Err(Rejection::Expired) }
    }
}
