//! Keeps whoever can push from choosing the programs that a hook runs, although it runs among the partition's files.
//!
//! The text of a command does not tell which of its words will be run: `nice`, `timeout` and `xargs` run an argument. So
//! the files decide. A word that is the relative path of one of the operator's executables means that file, wherever it
//! stands. A command is refused if any other part of it leads to one of the partition's executables.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use gix_ignore::glob::wildmatch;

/// Holds the operator's folder, so that its name need not be put into the command.
pub(super) const ORIGIN_VARIABLE: &str = "TRUEMARK_HOOK_DIR";
/// The characters that end a shell word, unless they are quoted.
const SEPARATORS: &str = " \t\n;&|()<>`";

/// The script to run in `folder` for a command that was configured in `origin`, or why it must not run.
pub(super) fn anchor(command: &str, origin: &Path, folder: &Path) -> Result<String, String> {
    let (mut script, mut others) = (String::new(), Vec::new());
    for word in words(command) {
        let plain = word.replace(['"', '\'', '\\'], "");
        if plain.contains('/') && is_relative(&plain) && is_executable(&origin.join(&plain)) {
            script += &format!("\"${ORIGIN_VARIABLE}\"/");
        } else {
            others.push(plain);
        }
        script += word;
    }
    match partitions_program(&others, folder) {
        None => Ok(script),
        Some(path) => Err(format!(
            "was not run, since `{path}` leads to an executable of the partition; start the path with \
             `\"${ORIGIN_VARIABLE}\"/` for your own file, or with `\"$PWD\"/` for the partition's"
        )),
    }
}

/// The first path in `words` that leads to an executable from `folder`, or from where a `cd` goes within that.
fn partitions_program<'a>(words: &'a [String], folder: &Path) -> Option<&'a str> {
    // A quoted word may be a command itself, as for `sh -c`, so its parts count too.
    let parts = words.iter().flat_map(|word| word.split(|it| it == '=' || SEPARATORS.contains(it)));
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    let mut starts = vec![folder.to_owned()];
    for pair in parts.windows(2).filter(|pair| pair[0] == "cd" && is_relative(pair[1])) {
        let further = starts[starts.len() - 1].join(pair[1]);
        starts.extend([folder.join(pair[1]), further]);
    }
    let mut paths = words.iter().map(String::as_str).chain(parts).filter(|it| it.contains('/') && is_relative(it));
    paths.find(|path| starts.iter().any(|start| leads_to_executable(start, path)))
}

/// Whether the shell could expand `path` to an executable. A variable may stand for any name.
fn leads_to_executable(start: &Path, path: &str) -> bool {
    if path.is_empty() {
        return is_executable(start);
    }
    let (name, rest) = path.split_once('/').unwrap_or((path, ""));
    if !name.contains(['*', '?', '[', '$']) {
        return leads_to_executable(&start.join(name), rest);
    }
    let pattern = name.split_once('$').map_or(name.to_owned(), |(fixed, _)| format!("{fixed}*"));
    fs::read_dir(start).into_iter().flatten().flatten().any(|child| {
        wildmatch(pattern.as_str().into(), child.file_name().as_encoded_bytes().into(), wildmatch::Mode::empty())
            && leads_to_executable(&child.path(), rest)
    })
}

fn is_relative(path: &str) -> bool {
    !path.starts_with(['/', '$', '~'])
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Splits all of `command` into shell words, with their quotes, and the single characters between them.
fn words(mut command: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (word, rest) = command.split_at_checked(word_length(command).max(1))?;
        command = rest;
        Some(word)
    })
}

fn word_length(text: &str) -> usize {
    let (mut quote, mut characters) = (None, text.char_indices());
    while let Some((index, character)) = characters.next() {
        match (quote, character) {
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '"' | '\'') => quote = Some(character),
            (None, _) if SEPARATORS.contains(character) => return index,
            (Some(opening), _) if opening == character => quote = None,
            _ => {}
        }
    }
    text.len()
}
