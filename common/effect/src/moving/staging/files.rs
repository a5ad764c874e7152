//! Staging in a folder.
//!
//! A try first writes a note of the renames that finish it, and then any files, all where no reader looks. The note
//! goes last.

use super::{Staged, Staging, fenced_out, no_fence};
use async_trait::async_trait;
use stride_base::{Kind, Result};
use stride_files::Folder;
use stride_model::run::Run;
use uuid::Uuid;

const STAGED: &str = "_stride/staged";
pub(crate) const RESTORED: &str = "_stride/restored";
const NOTE: &str = ".json";

pub(crate) struct StagedFiles(pub Folder);

fn fence(run: Uuid) -> String {
    format!("_stride/fences/{run}")
}

impl Staged {
    fn folder(&self) -> String {
        format!("{STAGED}/{}/{}", self.run, self.epoch)
    }

    fn path(&self, ending: &str) -> String {
        format!("{}/{}_{}{ending}", self.folder(), self.chunk, self.token)
    }
}

impl StagedFiles {
    /// Where a file goes once its rows are live again.
    pub fn restored(path: &str) -> String {
        format!("{RESTORED}/{path}.restored")
    }

    async fn fence(&self, run: Uuid) -> Result<Option<i64>> {
        self.0.get(&fence(run)).await?.map(|epoch| Ok(serde_json::from_slice(&epoch)?)).transpose()
    }

    async fn stage(&self, staged: &Staged, files: Vec<Vec<u8>>) -> Result<()> {
        self.0.put(&staged.path(NOTE), serde_json::to_vec(staged)?).await?;
        for ((path, _), bytes) in staged.renames.iter().zip(files) {
            self.0.put(path, bytes).await?;
        }
        let refusal = match self.fence(staged.run).await? {
            Some(fence) if fence <= staged.epoch => return Ok(()),
            Some(_) => fenced_out(),
            None => no_fence(),
        };
        self.conclude(staged, false).await.and(Err(refusal))
    }

    /// Stages files, each with the path that it is to have.
    pub async fn stage_new(&self, staged: &mut Staged, files: Vec<(String, Vec<u8>)>) -> Result<()> {
        let (paths, files): (Vec<_>, Vec<_>) = files.into_iter().unzip();
        staged.renames =
            paths.into_iter().enumerate().map(|(at, path)| (staged.path(&format!(".{at}.staged")), path)).collect();
        self.stage(staged, files).await
    }

    /// Stages that these files leave readers' sight.
    pub async fn stage_restored(&self, staged: &mut Staged, paths: Vec<String>) -> Result<()> {
        staged.renames = paths.into_iter().map(|path| (path.clone(), Self::restored(&path))).collect();
        self.stage(staged, Vec::new()).await
    }
}

#[async_trait]
impl Staging for StagedFiles {
    async fn make_fence(&self, run: &Run) -> Result<()> {
        self.0.put(&fence(run.uuid), "0".into()).await
    }

    async fn has_fence(&self, run: &Run) -> Result<bool> {
        self.0.has(&fence(run.uuid)).await
    }

    async fn raise_fence(&self, run: &Run) -> Result<()> {
        self.0.put(&fence(run.uuid), run.epoch.to_string().into()).await
    }

    async fn list(&self, beside: Option<&Staged>) -> Result<Vec<Staged>> {
        let folder = beside.map_or(STAGED.into(), Staged::folder);
        let (start, mut all) =
            (beside.map(|staged| format!("{folder}/{}_", staged.chunk)).unwrap_or_default(), Vec::new());
        for path in self.0.list(&folder).await?.iter().filter(|path| path.starts_with(&start) && path.ends_with(NOTE)) {
            all.extend(self.0.get(path).await?.map(|note| serde_json::from_slice::<Staged>(&note)).transpose()?);
        }
        Ok(all)
    }

    async fn conclude(&self, staged: &Staged, has_committed: bool) -> Result<()> {
        for (from, to) in &staged.renames {
            if !has_committed && !staged.is_restore {
                self.0.delete(from).await?;
            }
            // Once the note is gone, a later run may have moved the file on.
            let is_lost = has_committed && !self.0.rename(from, to).await? && !self.0.has(to).await?;
            if is_lost && !staged.is_restore && self.0.has(&staged.path(NOTE)).await? {
                let error =
                    Kind::Permanent.error(format!("the archive has lost {from}, whose rows have left the live table"));
                return Err(error.help(format!("put it back; or give those rows up by deleting {}", staged.path(NOTE))));
            }
        }
        self.0.delete(&staged.path(NOTE)).await
    }

    /// A later epoch is another process's to tidy, as this one may have been frozen while the run went on.
    async fn tidy(&self, run: &Run) -> Result<()> {
        let own = format!("{STAGED}/{}", run.uuid);
        for epoch in
            self.0.folders(&own).await?.iter().filter(|epoch| epoch.parse().is_ok_and(|epoch: i64| epoch < run.epoch))
        {
            self.0.clear(&format!("{own}/{epoch}")).await?;
        }
        Ok(())
    }

    async fn drop_fence(&self, run: &Run) -> Result<()> {
        let own = format!("{STAGED}/{}", run.uuid);
        if self.0.list(&own).await?.is_empty() {
            self.0.clear(&own).await?;
        }
        self.0.delete(&fence(run.uuid)).await
    }
}
