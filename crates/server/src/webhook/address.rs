//! Tells whether two spellings name one repository.

use percent_encoding::percent_decode_str;
use url::Url;

/// A repository's host and path, without the scheme, user, usual port, `.git`, outer slashes and letter case.
#[derive(Debug, PartialEq, Eq)]
pub struct Address {
    host: String,
    path: String,
}

impl Address {
    /// Reads a URL, `user@host:path`, or an absolute path.
    pub fn of(spelling: &str) -> Option<Self> {
        let spelling = spelling.trim();
        if spelling.starts_with('/') {
            return Self::new("", spelling);
        }
        if !spelling.contains("://") {
            let (host, path) = spelling.split_once(':')?;
            return Self::new(host.rsplit('@').next()?, path);
        }
        let url = Url::parse(spelling).ok()?;
        let (host, path) = (url.host_str().unwrap_or_default(), percent_decode_str(url.path()).decode_utf8().ok()?);
        // An ssh port leads to the same repositories as the web's, but two web ports may be two servers.
        match url.port().filter(|_| url.scheme() != "ssh") {
            Some(port) => Self::new(&format!("{host}:{port}"), &path),
            None => Self::new(host, &path),
        }
    }

    fn new(host: &str, path: &str) -> Option<Self> {
        let host = match host.to_lowercase().as_str() {
            "www.github.com" | "ssh.github.com" => "github.com".into(),
            host => host.to_owned(),
        };
        let path = path.to_lowercase();
        let path = path.trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/');
        (!path.is_empty()).then(|| Self { host, path: path.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn a_repository_is_the_same_however_it_is_spelled() {
        let address = Address::of("https://github.com/Acme/Docs.git").unwrap();
        for same in [
            "https://GitHub.com:443/acme/docs/",
            "http://www.github.com/acme/d%6Fcs.GIT/",
            "git@github.com:acme/docs",
            "github.com:/acme/docs.git",
            "ssh://git@GITHUB.com:22/acme/docs.git",
            "ssh://git@ssh.github.com:443/acme/docs.git",
        ] {
            assert_eq!(Address::of(same).as_ref(), Some(&address), "{same}");
        }
        for other in [
            "https://github.com/acme/docs2",
            "https://github.com:8443/acme/docs",
            "git@example.com:acme/docs",
            "/acme/docs",
        ] {
            assert_ne!(Address::of(other).unwrap(), address, "{other}");
        }
        assert_eq!(Address::of("file:///srv/my%20docs/.git").unwrap(), Address::of("/srv/my docs/").unwrap());
    }
}
