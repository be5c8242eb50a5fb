//! The token: how it is sent, and how it is kept out of what the server's words end up in.

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::utf8_percent_encode;
use ureq::http::HeaderValue;

use super::RESERVED;
use crate::{SourceError, Token};

/// How much of an answer a message shows, in characters.
const QUOTED_CHARS: usize = 200;

#[derive(Default)]
pub(super) struct Secret {
    pub header: Option<HeaderValue>,
    /// Each way in which a server might echo the token, longest first.
    spellings: Vec<String>,
}

impl Secret {
    pub(super) fn new(token: Option<&Token>, scheme: &str) -> Result<Self, SourceError> {
        let Some(token) = token.map(|token| token.expose().trim()) else { return Ok(Self::default()) };
        // Base64 has no colon, so a token with one is `user:password` and not yet encoded.
        let password = token.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic")).map(|(_, rest)| rest);
        let sent = if password.is_some() { STANDARD.encode(token) } else { token.to_owned() };
        let mut header = HeaderValue::from_str(format!("{scheme} {sent}").trim()).map_err(|_| {
            SourceError::invalid("the token has a character that no header can carry; check the `--token-env` variable")
        })?;
        header.set_sensitive(true);

        let forms = [token, &sent].into_iter().chain(password).filter(|form| !form.is_empty());
        let mut spellings: Vec<_> = forms.flat_map(spellings_of).collect();
        spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
        Ok(Self { header: Some(header), spellings })
    }

    pub(super) fn is_in(&self, text: &str) -> bool {
        self.spellings.iter().any(|spelling| text.contains(spelling))
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.spellings.iter().fold(text.to_owned(), |text, spelling| text.replace(spelling, "***"))
    }

    /// The start of a server's `text`, on one line. It is cut after redacting, or half a token could be left.
    pub(super) fn quote(&self, text: &str) -> String {
        let text = self.redact(text.trim());
        let mut shown = text.chars().map(|char| if char.is_control() { ' ' } else { char });
        let start: String = shown.by_ref().take(QUOTED_CHARS).collect();
        match shown.next() {
            _ if start.is_empty() => "nothing".into(),
            Some(_) => format!("`{start}…`"),
            None => format!("`{start}`"),
        }
    }
}

fn spellings_of(secret: &str) -> [String; 5] {
    let in_json = secret.replace('\\', "\\\\").replace('"', "\\\"");
    let in_url = utf8_percent_encode(secret, RESERVED).to_string();
    [secret.to_owned(), in_json.replace('/', "\\/"), in_json, in_url.replace("%2F", "/"), in_url]
}
