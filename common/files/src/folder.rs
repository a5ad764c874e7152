//! A folder, on this machine or on S3. Whatever is put in it or renamed is durable once the call returns.

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Name;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use stride_base::{Error, Kind, Result};

#[derive(Clone)]
pub struct Folder {
    store: Arc<dyn ObjectStore>,
    /// Where it is, if that is on this machine.
    local: Option<PathBuf>,
    /// As the job has it.
    place: String,
}

/// A name as one step of a path. What could mean more to a file system, or to a reader's pattern, is escaped.
pub fn segment(name: &str) -> String {
    let escaped = |(at, character): (usize, char)| {
        let is_special = character.is_ascii_control() || r#"/\%#*?[]{}="#.contains(character);
        let hides_it = at == 0 && (character == '.' || name == "_stride");
        if is_special || hides_it { format!("%{:02X}", u32::from(character)) } else { character.into() }
    };
    name.char_indices().map(escaped).collect()
}

fn on_s3(url: &str) -> Result<Arc<dyn ObjectStore>, object_store::Error> {
    let (bucket, prefix) = url.split_once('/').unwrap_or((url, ""));
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let endpoints =
        [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint].map(|key| builder.get_config_value(&key));
    let is_plain = endpoints.into_iter().flatten().any(|endpoint| endpoint.starts_with("http://"));
    // A piece holds its rows meanwhile, and is tried again as a whole.
    let retry = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(5), ..RetryConfig::default() };
    Ok(Arc::new(PrefixStore::new(builder.with_allow_http(is_plain).with_retry(retry).build()?, Name::parse(prefix)?)))
}

impl Folder {
    /// None if it is on this machine, and is not there. A relative path starts at `base`.
    pub fn open(place: &str, base: &Path) -> Result<Option<Self>> {
        let (store, local) = match (place.strip_prefix("s3://"), base.join(place)) {
            (Some(url), _) => (on_s3(url), None),
            (None, path) if !path.exists() => return Ok(None),
            (None, path) => {
                let store = LocalFileSystem::new_with_prefix(&path);
                (store.map(|store| Arc::new(store.with_fsync(true)) as _), Some(path))
            }
        };
        let unusable =
            |error| Error::usage(format!("cannot use {place}: {error}"), "check it, and the AWS_* variables");
        Ok(Some(Self { store: store.map_err(unusable)?, local, place: place.into() }))
    }

    /// Makes it for this user alone, if it is not there.
    pub fn make(place: &str, base: &Path) -> Result<()> {
        if place.starts_with("s3://") {
            return Ok(());
        }
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(base.join(place));
        made.map_err(|error| Kind::Failed.error(format!("cannot make the folder {place}: {error}")))
    }

    fn failure(&self, error: object_store::Error) -> Error {
        let causes = || std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let is_unanswered = causes().any(|cause| cause.is::<object_store::client::HttpError>());
        let kind = match error {
            object_store::Error::NotFound { .. } => Kind::Missing,
            object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => Kind::Denied,
            _ if is_unanswered => Kind::Unreachable,
            _ => Kind::Failed,
        };
        let mut said = causes().last().map(ToString::to_string).unwrap_or_default();
        // S3's answer may repeat the signed request, with its session token.
        if let Some((status, code)) =
            said.split_once("<Code>").and_then(|(start, rest)| start.split('<').next().zip(rest.split('<').next()))
        {
            said = format!("{} {code}", status.trim());
        }
        kind.error(format!("the archive {}: {said}", self.place))
    }

    fn name(&self, path: &str) -> Result<Name> {
        Name::parse(path).map_err(|error| self.failure(error.into()))
    }

    fn unless_missing<T>(&self, answer: Result<T, object_store::Error>) -> Result<Option<T>> {
        match answer {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            answer => answer.map(Some).map_err(|error| self.failure(error)),
        }
    }

    pub async fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.store.put(&self.name(path)?, bytes.into()).await.map(drop).map_err(|error| self.failure(error))
    }

    pub async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let name = self.name(path)?;
        self.unless_missing(async { self.store.get(&name).await?.bytes().await }.await)
    }

    pub async fn has(&self, path: &str) -> Result<bool> {
        Ok(self.unless_missing(self.store.head(&self.name(path)?).await)?.is_some())
    }

    /// Tells whether there was anything to rename.
    pub async fn rename(&self, from: &str, to: &str) -> Result<bool> {
        Ok(self.unless_missing(self.store.rename(&self.name(from)?, &self.name(to)?).await)?.is_some())
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.unless_missing(self.store.delete(&self.name(path)?).await).map(drop)
    }

    /// The files at any depth under a path, in order.
    pub async fn list(&self, path: &str) -> Result<Vec<String>> {
        let found = self.store.list(Some(&self.name(path)?)).map_ok(|file| file.location.to_string());
        let mut paths: Vec<_> = found.try_collect().await.map_err(|error| self.failure(error))?;
        paths.sort_unstable();
        Ok(paths)
    }

    /// The names of the folders right under a path.
    pub async fn folders(&self, path: &str) -> Result<Vec<String>> {
        let found =
            self.store.list_with_delimiter(Some(&self.name(path)?)).await.map_err(|error| self.failure(error))?;
        Ok(found.common_prefixes.iter().filter_map(|folder| folder.filename().map(String::from)).collect())
    }

    /// Deletes all that is under a path, and on this machine what a killed process left half written there.
    pub async fn clear(&self, path: &str) -> Result<()> {
        let Some(local) = &self.local else {
            for file in self.list(path).await? {
                self.delete(&file).await?;
            }
            return Ok(());
        };
        match tokio::fs::remove_dir_all(local.join(path)).await {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(Kind::Failed.error(format!("the archive {}: cannot clear {path}: {error}", self.place)))
            }
            _ => Ok(()),
        }
    }
}
