//! Taking over the nodes and markers that another importer left.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
    sync::Arc,
};

use base64::Engine as _;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use truemark_core::{Author, Event, Kind, Marker, NodePath, Outcome, Transition, Tree, Verdict, Version, decide};
use truemark_store::StoreError;

use crate::{Error, Result, Supervisor, actors::Partition, limits, run::find_clash};

const DEFAULT_SYSTEM_AUTHORS: [&str; 2] = ["system", "system-security"];
/// Parts of the names that other importers give to a field for a person.
const PERSON_WORDS: [&str; 6] = ["author", "user", "owner", "creator", "editor", "edby"];

/// What an `adopt` loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adopted {
    /// All nodes.
    pub nodes: u64,
    /// Those among them that are people's.
    pub local: u64,
    /// The markers.
    pub markers: u64,
    /// The log's last event afterwards.
    pub seq: u64,
}

#[derive(Debug, PartialEq)]
enum Line {
    Node { path: NodePath, kind: Kind, bytes: Vec<u8>, author: Option<String> },
    Marker(Marker),
}

impl Supervisor {
    /// Loads JSON Lines of nodes and markers, as one commit, into a partition that is still empty. A bad line loads
    /// nothing. A node is a person's unless its author is empty or one of `system_authors`, which are `system` and
    /// `system-security` if none are given.
    pub async fn adopt(
        &self,
        name: &str,
        lines: impl Read + Send + 'static,
        system_authors: &[&str],
    ) -> Result<Adopted> {
        let partition = self.find_live(name).await?;
        let system_authors: Vec<_> = system_authors.iter().map(ToString::to_string).collect();
        self.engine.blocking(move |_| adopt(&partition, lines, &system_authors)).await
    }
}

pub(crate) fn adopt(partition: &Arc<Partition>, lines: impl Read, system_authors: &[String]) -> Result<Adopted> {
    let (store, current) = (&*partition.engine.store, partition.current());
    let _no_gc = partition.engine.maintenance.read();
    let (epoch, limit) = (store.epoch(), current.settings(&partition.name)?.max_node_size);
    check_vacant(&partition.name, &current.state)?;
    let is_system = |name: &str| match system_authors {
        [] => DEFAULT_SYSTEM_AUTHORS.contains(&name),
        named => named.iter().any(|system| system == name),
    };
    let mut nodes: BTreeMap<NodePath, (usize, Version, Author)> = BTreeMap::new();
    let mut markers = Vec::new();
    let (mut reader, mut text) = (BufReader::new(lines), Vec::new());
    for number in 1.. {
        text.clear();
        let read = reader.by_ref().take(limits::ADOPT_LINE_BYTES as u64 + 1).read_until(b'\n', &mut text);
        if read.map_err(|error| Error::io("read the file to adopt", error))? == 0 {
            break;
        }
        match parse_line(&text).map_err(|fault| bad_line(number, fault))? {
            None => {}
            Some(Line::Marker(marker)) => markers.push(marker),
            Some(Line::Node { path, kind, bytes, author }) => {
                let author = author.filter(|name| !is_system(name)).map_or(Author::System, Author::Person);
                decide::check_author(&author).map_err(|refusal| bad_line(number, refusal))?;
                if bytes.len() as u64 > limit {
                    return Err(bad_line(
                        number,
                        format!("{}; raise `--max-node-size`", Error::TooLarge { path, limit }),
                    ));
                }
                if let Some((earlier, ..)) =
                    nodes.insert(path.clone(), (number, store.put_checked(&bytes)?.as_kind(kind), author))
                {
                    return Err(bad_line(number, format!("`{path}` is on line {earlier} too")));
                }
                if nodes.len() > limits::NODES {
                    return Err(bad_line(number, decide::Refusal::TooManyNodes));
                }
            }
        }
    }
    if nodes.is_empty() && markers.is_empty() {
        return Err(Error::invalid("the file has no node and no marker; check what wrote it"));
    }
    let edits: Vec<_> = nodes.iter().map(|(path, (_, version, _))| (path.clone(), Some(*version))).collect();
    if let Some((file, below)) = find_clash(&edits) {
        return Err(bad_line(
            nodes[below].0,
            format!("`{below}` needs a folder where line {} has the node `{file}`", nodes[file].0),
        ));
    }
    commit(partition, epoch, nodes, markers)
}

fn commit(
    partition: &Arc<Partition>,
    epoch: u64,
    nodes: BTreeMap<NodePath, (usize, Version, Author)>,
    markers: Vec<Marker>,
) -> Result<Adopted> {
    let (imports, personal): (Vec<_>, Vec<_>) =
        nodes.into_iter().partition(|(_, (_, _, author))| *author == Author::System);
    let to = Tree::of(imports.into_iter().map(|(path, (_, version, _))| (path, version)), &*partition.engine.store)?;
    let adopted = partition.transact_blocking(move |transaction| {
        transaction.settings()?;
        check_vacant(transaction.name, transaction.state())?;
        if transaction.epoch != epoch {
            return Err(StoreError::Stale.into());
        }
        let transition = Transition { from: Tree::default(), to, count: to.len, revision: None };
        transaction.append_any((to.len > 0).then_some(Event::NodesAdopted(transition)));
        for (path, (_, version, author)) in &personal {
            transaction.append(Event::NodeWritten {
                path: path.clone(),
                version: *version,
                previous: None,
                author: author.clone(),
            });
        }
        for marker in &markers {
            transaction.append(Event::MarkerWritten(marker.clone()));
        }
        let state = transaction.state();
        Ok(Adopted { nodes: state.nodes, local: personal.len() as u64, markers: markers.len() as u64, seq: state.seq })
    })?;
    partition.engine.tend(&partition.name);
    Ok(adopted)
}

fn check_vacant(name: &str, state: &truemark_core::State) -> Result<()> {
    if state.nodes > 0 || state.marker.is_some() || state.upstream.is_some() || !state.local.is_empty() {
        return Err(Error::invalid(format!(
            "`{name}` has nodes or a marker already; adopt into a partition made with `add --no-sync`"
        )));
    }
    Ok(())
}

fn bad_line(number: usize, fault: impl std::fmt::Display) -> Error {
    Error::invalid(format!("line {number}: {fault}; nothing was adopted"))
}

fn parse_line(line: &[u8]) -> Result<Option<Line>, String> {
    if line.len() > limits::ADOPT_LINE_BYTES {
        return Err(format!("it is longer than {} bytes", limits::ADOPT_LINE_BYTES));
    }
    let text = str::from_utf8(line)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or("it is not UTF-8; save the file as UTF-8")?;
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Ok(None);
    }
    let object: Map<String, Value> = serde_json::from_str(text).map_err(|error| {
        let place = if error.is_data() { String::new() } else { format!(" (at column {})", error.column()) };
        format!("it is not one JSON object{place}; put one object on each line")
    })?;
    let mut fields = Fields::of(object)?;
    match fields.text("type")?.ok_or("it has no `type`")?.trim().to_lowercase().as_str() {
        "node" => node(fields),
        "marker" => marker(fields),
        other => Err(format!("its type is `{other:.40}`, and not `node` or `marker`")),
    }
    .map(Some)
}

fn node(mut fields: Fields) -> Result<Line, String> {
    let path =
        NodePath::new(&fields.text("path")?.ok_or("the node has no `path`")?).map_err(|invalid| invalid.to_string())?;
    let bytes = match (fields.text("content")?, fields.text("content_base64")?) {
        (Some(text), None) => text.into_bytes(),
        (None, Some(encoded)) => (base64::engine::general_purpose::STANDARD.decode(encoded.replace(['\r', '\n'], "")))
            .map_err(|error| format!("`content_base64` is not base64: {error}"))?,
        _ => return Err("the node needs exactly one of `content` and `content_base64`".into()),
    };
    let kind = fields.text("kind")?.map_or(Ok(Kind::File), |kind| {
        serde_json::from_value(kind.trim().to_lowercase().into())
            .map_err(|_| "`kind` must be `file`, `executable` or `symlink`")
    })?;
    // An author under another name would make a person's node the import's, and the next run would prune it.
    let says_nobody = fields.0.get("author").is_some_and(|(_, author)| author.is_null());
    let author = fields.text("author")?.map(|author| author.trim().to_owned()).filter(|author| !author.is_empty());
    let could_name_one = |(key, (_, value)): &(&String, &(String, Value))| match value {
        Value::String(text) => !text.is_empty(),
        Value::Object(_) => true,
        Value::Array(_) | Value::Number(_) => PERSON_WORDS.iter().any(|word| key.contains(word)),
        Value::Null | Value::Bool(_) => false,
    };
    if let Some((_, (name, _))) = fields.0.iter().find(could_name_one).filter(|_| author.is_none() && !says_nobody) {
        return Err(format!("the node has `{name:.40}` but no `author`; name its author, or write `\"author\":null`"));
    }
    Ok(Line::Node { path, kind, bytes, author })
}

fn marker(mut fields: Fields) -> Result<Line, String> {
    let fingerprint = fields.text("fingerprint")?.ok_or("the marker has no `fingerprint`")?;
    let outcome = match fields.text("outcome")?.ok_or("the marker has no `outcome`")?.trim().to_lowercase().as_str() {
        "succeeded" | "imported" => Outcome::Imported,
        "skipped" => Outcome::Skipped,
        "failed" => Outcome::Failed,
        other => {
            return Err(format!("the outcome `{other:.40}` is not `succeeded`, `imported`, `skipped` or `failed`"));
        }
    };
    let verdict = Verdict {
        outcome,
        preserved: fields.take("preserved", "a whole number")?,
        failed: fields.take("failed", "a whole number")?,
        prune_refused: fields.take("prune_refused", "true or false")?,
    };
    Ok(Line::Marker(Marker { fingerprint, verdict, measured: None }))
}

/// A line's fields, each with its name as it was spelled. Letter case and underscores in names do not matter.
struct Fields(BTreeMap<String, (String, Value)>);

impl Fields {
    fn key(name: &str) -> String {
        name.replace('_', "").to_lowercase()
    }

    fn of(object: Map<String, Value>) -> Result<Self, String> {
        let mut fields = BTreeMap::new();
        for (name, value) in object {
            if let Some((other, _)) = fields.insert(Self::key(&name), (name.clone(), value)) {
                return Err(format!("it has both `{other:.40}` and `{name:.40}`"));
            }
        }
        Ok(Self(fields))
    }

    fn take<T: serde::de::DeserializeOwned>(&mut self, name: &str, expected: &str) -> Result<Option<T>, String> {
        let value = self.0.remove(&Self::key(name)).map_or(Value::Null, |(_, value)| value);
        serde_json::from_value(value).map_err(|_| format!("`{name}` must be {expected}"))
    }

    fn text(&mut self, name: &str) -> Result<Option<String>, String> {
        self.take(name, "a string")
    }
}
