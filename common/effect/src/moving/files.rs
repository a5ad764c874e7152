//! A part's archive of files: `TABLE/SOURCE/RUN/PIECE.parquet`, where a root's file names those of its children.

use super::Live;
use super::load::{self, Batch, Load};
use super::staging::{RESTORED, Staged, StagedFiles};
use std::collections::BTreeSet;
use stride_base::keys::Key;
use stride_base::{Error, Kind, Result};
use stride_files::{Contents, Folder, Heading, segment};
use stride_model::part::Part;
use stride_model::spec::Restoring;
use uuid::Uuid;

const ROOT: &str = ".parquet";
const CHILD: &str = ".child.parquet";

pub(crate) struct Files<'a> {
    pub live: &'a Live,
    pub folder: &'a Folder,
}

/// Two stores may each have a run of one number.
fn run_folder(number: i64, uuid: Option<Uuid>) -> String {
    format!("run-{number}-{}", uuid.map(|uuid| format!("{:08x}", uuid.as_fields().0)).unwrap_or_default())
}

/// Parquet is work for a whole core, and a damaged file may make its reader panic.
async fn apart<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Kind::Permanent.error(error))?
}

impl Files<'_> {
    pub fn folder_of(live: &Live, member: usize) -> String {
        let own = [&*live.source].into_iter().chain(live.schema(member)).collect::<Vec<_>>().join(".");
        format!("{}/{}", segment(live.family.table(member).name()), segment(&own))
    }

    /// Stages a file for each table that has rows.
    pub async fn stage(&self, part: &Part, mut staged: Staged, load: Load) -> Result<Staged> {
        let (family, mut tables) = (&self.live.family, Vec::<Batch>::new());
        for batch in load {
            match tables.last_mut().filter(|last| last.member == batch.member) {
                Some(last) => last.rows.extend(batch.rows.iter()),
                None => tables.push(batch),
            }
        }
        let piece =
            format!("{}/{:08}-{}", run_folder(part.run.id.0, Some(part.run.uuid)), staged.chunk, staged.token.simple());
        let path = |member| {
            format!("{}/{piece}{}", Self::folder_of(self.live, member), if member == 0 { ROOT } else { CHILD })
        };
        let mut children: Vec<_> =
            tables[1..].iter().map(|child| (self.live.name(child.member).join("."), path(child.member))).collect();
        let mut files = Vec::new();
        for Batch { member, rows, .. } in tables {
            let table = family.table(member);
            let columns =
                table.columns.iter().map(|column| (column.name.clone(), table.value_type(family.engine(), column)));
            let contents = Contents { heading: Heading::new(columns.collect(), std::mem::take(&mut children)), rows };
            let written = apart(move || stride_files::write(&contents)).await;
            files
                .push((path(member), written.map_err(|error| error.context(format!("the table {:?}", table.name())))?));
        }
        // A root's file is what a restore looks for, so it comes into sight last.
        files.reverse();
        StagedFiles(self.folder.clone()).stage_new(&mut staged, files).await.map(|()| staged)
    }

    async fn roots_under(&self, start: &str, picking: &Restoring) -> Result<Vec<String>> {
        let (own, mut found) = (format!("{start}{}", Self::folder_of(self.live, 0)), Vec::new());
        let wanted = picking.run.map(|(number, uuid)| run_folder(number, uuid));
        let mut runs = BTreeSet::from_iter(self.folder.folders(&own).await?);
        runs.retain(|run| wanted.as_ref().is_none_or(|wanted| run.starts_with(wanted)));
        if wanted.is_some() && runs.len() > 1 {
            let message = format!("several stores have had that run: {}", stride_base::list_of(&runs));
            return Err(Error::usage(message, "restore in the store that ran it, or leave out --run"));
        }
        for run in runs {
            found.extend(self.folder.list(&format!("{own}/{run}")).await?);
        }
        Ok(found)
    }

    /// The files of the job's table. Refuses an archive that has never had any, unless a fleet's other parts may have.
    pub async fn roots(&self, part: &Part, picking: &Restoring) -> Result<Vec<Key>> {
        let mut found = self.roots_under("", picking).await?;
        found.retain(|path| path.ends_with(ROOT) && !path.ends_with(CHILD));
        if found.is_empty()
            && part.site.is_none()
            && self.roots_under(&format!("{RESTORED}/"), picking).await?.is_empty()
        {
            let of_run = picking.run.map(|(number, _)| format!(" of run {number}")).unwrap_or_default();
            let message = format!("the archive has no file{of_run} under {}", Self::folder_of(self.live, 0));
            return Err(Kind::Missing
                .error(message)
                .help("check the job's `files`, and that its source has the name that it had"));
        }
        Ok(found.into_iter().map(|path| Key(vec![path])).collect())
    }

    async fn contents(&self, path: &str) -> Result<Option<Contents>> {
        let Some(bytes) = self.folder.get(path).await? else { return Ok(None) };
        apart(|| stride_files::read(bytes)).await.map(Some).map_err(|error| error.context(path))
    }

    fn batch(&self, member: usize, Contents { heading, rows }: Contents) -> Batch {
        let family = &self.live.family;
        let handle = family.paths_to(member).next().map(|path| load::handle(family, path)).unwrap_or_default();
        Batch { member, columns: heading.columns.into_iter().map(|(name, _)| name).collect(), handle, rows }
    }

    /// The rows of a root's file and of its children's, and all their paths. It has none if it has been restored.
    pub async fn read(&self, root: &str) -> Result<(Load, Vec<String>)> {
        let gone = |path: &str| Kind::Permanent.error(format!("the archive's file {path} is gone")).help("put it back");
        let Some(contents) = self.contents(root).await? else {
            let is_restored = self.folder.has(&StagedFiles::restored(root)).await?;
            return if is_restored { Ok(Default::default()) } else { Err(gone(root)) };
        };
        let (children, mut paths) = (contents.heading.children.clone(), vec![root.to_owned()]);
        let mut load = vec![self.batch(0, contents)];
        for (table, path) in children {
            let Some(member) = (1..self.live.family.members.len()).find(|at| self.live.name(*at).join(".") == table)
            else {
                let message = format!(
                    "rows of {table:?} were archived with {root}, and it is no longer one of the job's children"
                );
                return Err(Kind::Permanent.error(message).help("list it in `children`, and restore again"));
            };
            load.push(self.batch(member, self.contents(&path).await?.ok_or_else(|| gone(&path))?));
            paths.push(path);
        }
        load.sort_by_key(|batch| batch.member);
        Ok((load, paths))
    }
}
