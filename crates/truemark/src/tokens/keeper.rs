//! Making, finding and revoking tokens.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt, io,
};

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use truemark_core::{Cause, Hash};

use super::{Grant, file};
use crate::{
    model::{Error, Result},
    partition::Partitions,
};

/// How every secret begins, so that a scanner can recognise one that has leaked.
const PREFIX: &str = "truemark_";
/// A token's id is the start of its secret's hash, in this many digits.
const ID_DIGITS: usize = 16;

/// All that is known of a token, apart from its secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TokenInfo {
    /// What names it. It is no secret.
    pub id: String,
    /// Whose it is, and what it allows.
    #[serde(flatten)]
    pub grant: Grant,
    /// When it was made.
    pub created_at: Timestamp,
    /// Who made it.
    pub created_by: Cause,
    /// When it was revoked, if it was.
    pub revoked_at: Option<Timestamp>,
    /// Who did that.
    pub revoked_by: Option<Cause>,
}

/// A token that was just made. Nothing can show its secret again.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NewToken {
    /// What names it.
    pub id: String,
    /// The secret that its owner sends as `Authorization: Bearer`.
    pub token: String,
}

impl fmt::Debug for NewToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewToken").field("id", &self.id).finish_non_exhaustive()
    }
}

/// A token as it is stored. A secret has 256 random bits, so a fast hash hides it as well as a slow one would.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    info: TokenInfo,
    hash: Hash,
}

/// By id.
type Records = BTreeMap<String, Record>;

/// One store's tokens. All methods but [`Tokens::check_in_memory`] may block.
#[derive(Default)]
pub(crate) struct Tokens {
    /// The store's file, once it has been read. A replica has none.
    known: RwLock<Option<Records>>,
    /// Held while the tokens are read whole or changed, so that no change is lost.
    changing: Mutex<()>,
    /// The ids that were revoked in this process. They are refused even if that could not be saved, as on a full disk.
    revoked: RwLock<BTreeSet<String>>,
    revocations: watch::Sender<()>,
}

impl Tokens {
    pub fn add(&self, all: &Partitions, grant: Grant, by: &Cause) -> Result<NewToken> {
        let (now, mut random) = ((all.services.clock)(), [0; 32]);
        let grant = grant.checked(now)?;
        getrandom::fill(&mut random)
            .map_err(|error| Error::io("make a secret", io::Error::other(error.to_string())))?;
        let token = format!("{PREFIX}{}", Hash(random));
        let (id, hash) = id_and_hash(&token);
        let info = TokenInfo { id, grant, created_at: now, created_by: by.clone(), revoked_at: None, revoked_by: None };
        let _alone = self.changing.lock();
        self.save(all, Record { info: info.clone(), hash })?;
        Ok(NewToken { id: info.id, token })
    }

    /// Oldest first.
    pub fn list(&self, all: &Partitions) -> Result<Vec<TokenInfo>> {
        let _alone = self.changing.lock();
        let mut tokens: Vec<_> = self.load(all)?.into_values().map(|record| record.info).collect();
        tokens.sort_by_key(|token| token.created_at);
        Ok(tokens)
    }

    /// `named` is a token's id or its secret.
    pub fn revoke(&self, all: &Partitions, named: &str, by: &Cause) -> Result<TokenInfo> {
        let named = named.trim().to_lowercase();
        let id = if named.starts_with(PREFIX) { id_and_hash(&named).0 } else { named };
        let _alone = self.changing.lock();
        let mut record = self.load(all)?.remove(&id).ok_or(Error::NoSuchToken)?;
        if record.info.revoked_at.is_none() {
            (record.info.revoked_at, record.info.revoked_by) = (Some((all.services.clock)()), Some(by.clone()));
            self.revoked.write().insert(id);
            self.revocations.send_replace(());
            self.save(all, record.clone()).map_err(|cause| Error::RevocationUnsaved(cause.into()))?;
        }
        Ok(record.info)
    }

    pub fn revocations(&self) -> watch::Receiver<()> {
        self.revocations.subscribe()
    }

    /// The answer of [`Tokens::check`], if it needs neither the disk nor a database.
    pub fn check_in_memory(&self, all: &Partitions, secret: &str) -> Option<Option<Grant>> {
        if !secret.starts_with(PREFIX) {
            return Some(None);
        }
        let (known, (id, hash)) = (self.known.read(), id_and_hash(secret));
        Some(known.as_ref()?.get(&id).and_then(|record| self.grant(all, record, hash)))
    }

    /// What `secret` allows now.
    pub fn check(&self, all: &Partitions, secret: &str) -> Result<Option<Grant>> {
        let (id, hash) = id_and_hash(secret);
        let record = match all.cluster.token_table() {
            Some(table) => table.get(&id)?.as_deref().map(decode).transpose()?,
            None => {
                let _alone = self.changing.lock();
                self.load(all)?.remove(&id)
            }
        };
        Ok(record.and_then(|record| self.grant(all, &record, hash)))
    }

    fn load(&self, all: &Partitions) -> Result<Records> {
        let by_id = |records: Vec<Record>| records.into_iter().map(|record| (record.info.id.clone(), record)).collect();
        if let Some(table) = all.cluster.token_table() {
            return table.all()?.iter().map(|text| decode(text)).collect::<Result<_>>().map(by_id);
        }
        let records: Records = by_id(file::read(all.store().dir())?);
        *self.known.write() = Some(records.clone());
        Ok(records)
    }

    fn save(&self, all: &Partitions, record: Record) -> Result<()> {
        if let Some(table) = all.cluster.token_table() {
            return table.put(&record.info.id, &serde_json::json!(record).to_string());
        }
        let mut records = self.load(all)?;
        records.insert(record.info.id.clone(), record);
        file::write(all.store().dir(), &records.values().collect::<Vec<_>>())?;
        *self.known.write() = Some(records);
        Ok(())
    }

    /// What the secret with this `hash` allows, if it is the one for `record`.
    fn grant(&self, all: &Partitions, Record { info, hash: expected }: &Record, hash: Hash) -> Option<Grant> {
        let is_revoked = info.revoked_at.is_some() || self.revoked.read().contains(&info.id);
        let is_live = !is_revoked && !info.grant.is_expired_at((all.services.clock)());
        (*expected == hash && is_live).then(|| info.grant.clone())
    }
}

fn id_and_hash(secret: &str) -> (String, Hash) {
    let hash = Hash::of(secret.as_bytes());
    (format!("{hash:.ID_DIGITS$}"), hash)
}

fn decode(text: &str) -> Result<Record> {
    serde_json::from_str(text).map_err(|error| Error::Database(format!("the database has a damaged token: {error}")))
}
