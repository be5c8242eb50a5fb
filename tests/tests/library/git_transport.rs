//! How the git program is run: tokens, prompts, time-outs and the environment. The servers are on loopback.

use std::{
    fs,
    io::{Read, Write},
    net::TcpListener,
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
    thread,
};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, Method, Uri},
    response::Response,
};
use futures::{StreamExt, executor::block_on};
use parking_lot::Mutex;
use truemark::{Condition, Outcome, Settings, SettingsChange};

use crate::git_support::{Follower, NAME, Repository, files_below, in_environment, script};

const TOKEN: &str = "t0ken-$ecret";
/// `x-access-token:` and the token, in base 64.
const ENCODED: &str = "eC1hY2Nlc3MtdG9rZW46dDBrZW4tJGVjcmV0";

#[derive(Clone)]
enum Mood {
    /// Serves anyone.
    Open,
    /// Serves the token's holder.
    Private,
    /// Refuses, and quotes the credential.
    Refusing,
    /// Sends everyone to this origin.
    Moved(String),
    /// Sends the token's holder to this origin.
    PrivatelyMoved(String),
}

/// `git http-backend` behind a door.
struct Server {
    origin: String,
    mood: Arc<Mutex<Mood>>,
    /// Each request's `Authorization` header, or an empty string.
    seen: Arc<Mutex<Vec<String>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Server {
    fn start(repository: &Repository, mood: Mood) -> Self {
        let (mood, seen) = (Arc::new(Mutex::new(mood)), Arc::<Mutex<Vec<_>>>::default());
        let shared = (mood.clone(), seen.clone(), repository.dir.path().to_owned());
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let (mood, seen, root) = shared;
            let given = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
            seen.lock().push(given.to_owned());
            let reply = |status: u16, name, value: &str| {
                let reply = Response::builder().status(status).header(name, value).header("content-type", "text/plain");
                reply.body(format!("{given} will not do").into()).unwrap()
            };
            let is_holder = given == format!("Basic {ENCODED}");
            match mood.lock().clone() {
                Mood::Refusing if is_holder => reply(403, "server", "test"),
                Mood::Private | Mood::Refusing | Mood::PrivatelyMoved(_) if !is_holder => {
                    reply(401, "www-authenticate", "Basic realm=\"git\"")
                }
                Mood::Moved(origin) | Mood::PrivatelyMoved(origin) => reply(302, "location", &format!("{origin}{uri}")),
                _ => backend(&root, &method, &uri, &headers, &body),
            }
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self { origin, mood, seen, _runtime: runtime }
    }

    fn settings(&self) -> Settings {
        Settings { token_env: Some("SITE_TOKEN".into()), ..Settings::git(format!("{}/site.git", self.origin), "main") }
    }
}

fn backend(root: &Path, method: &Method, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Response {
    let mut git = Command::new("git");
    git.arg("http-backend").env("GIT_PROJECT_ROOT", root).env("GIT_HTTP_EXPORT_ALL", "1").env("REMOTE_USER", "test");
    git.env("REQUEST_METHOD", method.as_str())
        .env("PATH_INFO", uri.path())
        .env("QUERY_STRING", uri.query().unwrap_or(""));
    let passed = [
        ("content-type", "CONTENT_TYPE"),
        ("content-encoding", "HTTP_CONTENT_ENCODING"),
        ("git-protocol", "GIT_PROTOCOL"),
    ];
    git.envs(passed.into_iter().filter_map(|(header, variable)| Some((variable, headers.get(header)?.to_str().ok()?))));
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(body).unwrap();
    let output = git.wait_with_output().unwrap().stdout;
    let end = output.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
    let fields = str::from_utf8(&output[..end]).unwrap().lines().filter_map(|line| line.split_once(": "));
    let response = fields.fold(Response::builder(), |response, (name, value)| response.header(name, value));
    response.body(output[end + 4..].to_vec().into()).unwrap()
}

/// Puts a `git` on the path that writes its arguments to `home/arguments`, and then is git.
fn record_arguments(home: &Path) {
    script(
        &home.join("bin/git"),
        &format!("echo \"$@\" >> {}/arguments\nPATH=${{PATH#*:}} exec git \"$@\"", home.display()),
    );
}

/// A server that takes a request and never answers, and its address.
fn silent_server() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/site.git", listener.local_addr().unwrap());
    (listener, url)
}

#[test]
fn a_token_in_the_url_is_refused() {
    let follower = Follower::new(Repository::with(&[]).remote());
    let url = Settings::new(format!(
        "http://ada:{TOKEN}@127.0.0.1:{}/site.git",
        silent_server().0.local_addr().unwrap().port()
    ));
    let error = block_on(follower.supervisor.add("other", url)).unwrap_err().to_string();
    assert!(error.contains("--token-env") && !error.contains(TOKEN), "{error}");
}

#[test]
fn a_token_is_in_no_report_event_file_or_argument_when_the_server_succeeds_refuses_or_hangs() {
    let variables = [
        ("SITE_TOKEN", TOKEN),
        ("TRUEMARK_GIT_TIMEOUT", "3"),
        ("GIT_TRACE_CURL", "~/trace"),
        ("GIT_TRACE_REDACT", "0"),
    ];
    in_environment(&variables, |home| {
        record_arguments(home);
        fs::write(home.join(".gitconfig"), "[credential]\nhelper = store\n").unwrap();
        let repository = Repository::with(&[("a", "1")]);
        let server = Server::start(&repository, Mood::Private);
        let follower = Follower::synced(server.settings());
        follower.put("ada", "a", "2");
        let pushed = follower.push(None);
        assert_eq!(repository.git(&["show", "main:a"]), "2");

        *server.mood.lock() = Mood::Refusing;
        let refused = follower.fail("--token-env");
        assert_eq!(block_on(follower.supervisor.status(NAME)).unwrap().state, Condition::Failed);
        assert_eq!(follower.text("a"), "2");

        let (_listener, url) = silent_server();
        let token_env = Some(Some("SITE_TOKEN".into()));
        follower.set(SettingsChange { source: Some(url), token_env, ..SettingsChange::default() });
        let hung = follower.fail("timed out");

        let events: Vec<_> = block_on(follower.supervisor.history(NAME, None, 0).unwrap().collect());
        let mut files = files_below(home);
        assert!(String::from_utf8_lossy(&files[&home.join("arguments")]).contains("ls-remote"));
        files.extend(files_below(follower.supervisor.dir()));
        files.insert("reports".into(), format!("{pushed:?}{refused:?}{hung:?}{events:?}").into());
        for (path, bytes) in files {
            let text = String::from_utf8_lossy(&bytes);
            assert!(!text.contains("t0ken") && !text.contains(ENCODED), "{path:?}");
        }
    });
}

#[test]
fn a_token_does_not_follow_a_redirect_to_another_origin() {
    in_environment(&[("SITE_TOKEN", TOKEN)], |_| {
        let repository = Repository::with(&[("a", "1")]);
        for moved in [Mood::Moved, Mood::PrivatelyMoved] {
            for mood in [Mood::Open, Mood::Private] {
                let elsewhere = Server::start(&repository, mood);
                let server = Server::start(&repository, moved(elsewhere.origin.clone()));
                Follower::new(server.settings()).sync();
                let seen = elsewhere.seen.lock();
                assert!(!seen.is_empty() && seen.iter().all(String::is_empty), "{seen:?}");
            }
        }
    });
}

#[test]
fn git_never_prompts_and_keeps_the_users_credential_helper() {
    in_environment(&[("GIT_ASKPASS", "~/ask"), ("SSH_ASKPASS", "~/ask"), ("GIT_TERMINAL_PROMPT", "1")], |home| {
        script(&home.join("ask"), "touch ~/asked; echo answer");
        let repository = Repository::with(&[("a", "1")]);
        let server = Server::start(&repository, Mood::Private);
        let follower = Follower::new(Settings { token_env: None, ..server.settings() });
        follower.fail("--token-env");
        assert!(!home.join("asked").exists());

        script(&home.join("helper"), &format!("echo username=x-access-token; echo 'password={TOKEN}'"));
        fs::write(home.join(".gitconfig"), format!("[credential]\nhelper = {}/helper\n", home.display())).unwrap();
        follower.converge();
    });
}

#[test]
fn ssh_addresses_use_the_users_ssh_command() {
    in_environment(&[("GIT_SSH_COMMAND", "~/ssh")], |home| {
        // It connects to nothing, and runs the far side's command here.
        script(&home.join("ssh"), r#"for last; do :; done; exec sh -c "git ${last#git-}""#);
        let repository = Repository::with(&[("a", "1")]);
        for address in ["ssh://git@host.invalid", "git@host.invalid:"] {
            let follower = Follower::synced(Settings::new(format!("{address}{}", repository.bare.display())));
            follower.put("ada", "a", address);
            follower.push(None);
            assert_eq!(repository.git(&["show", "main:a"]), address);
        }
    });
}

#[test]
fn the_environments_repository_and_the_users_hooks_play_no_part() {
    let variables = [
        ("GIT_DIR", "~/other"),
        ("GIT_WORK_TREE", "~/other"),
        ("GIT_OBJECT_DIRECTORY", "~/other"),
        ("GIT_COMMON_DIR", "~/other"),
        ("GIT_NAMESPACE", "other"),
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", "core.hooksPath"),
        ("GIT_CONFIG_VALUE_0", "~/hooks"),
    ];
    in_environment(&variables, |home| {
        for hook in ["pre-push", "reference-transaction"] {
            script(&home.join("hooks").join(hook), "exit 1");
        }
        crate::git_support::both_ways(&[("a", "1")], |repository, settings| {
            let follower = Follower::synced(settings);
            follower.put("ada", "a", "2");
            follower.push(None);
            assert_eq!(repository.git(&["show", "main:a"]), "2");
        });
        assert!(!home.join("other").exists());
    });
}

#[test]
fn a_remote_helper_is_not_run_even_where_the_user_allows_it() {
    in_environment(&[("GIT_ALLOW_PROTOCOL", "helper")], |home| {
        script(&home.join("bin/git-remote-helper"), "touch ~/ran");
        let rewrite = "[protocol]\nallow = always\n[url \"helper::\"]\ninsteadOf = file://\n";
        fs::write(home.join(".gitconfig"), rewrite).unwrap();
        Follower::new(Repository::with(&[]).remote()).fail("not allowed");
        assert!(!home.join("ran").exists());
    });
}

#[test]
fn an_unchanged_remote_costs_one_git_and_a_local_repository_none() {
    in_environment(&[], |home| {
        let repository = Repository::with(&[("a", "1")]);
        let remote = Follower::synced(repository.remote());
        record_arguments(home);
        Follower::synced(repository.in_place());
        assert_eq!(remote.sync().outcome, Outcome::Skipped);
        let arguments = fs::read_to_string(home.join("arguments")).unwrap();
        assert!(arguments.lines().count() == 1 && arguments.contains("ls-remote"), "{arguments}");
    });
}

#[test]
fn a_stalled_git_is_stopped_with_its_children() {
    in_environment(&[("TRUEMARK_GIT_TIMEOUT", "1")], |_| {
        let (listener, url) = silent_server();
        Follower::new(Settings::new(url)).fail("TRUEMARK_GIT_TIMEOUT");
        // The connection belongs to a child of git's, and ends only when that does.
        assert!(listener.accept().unwrap().0.read_to_end(&mut Vec::new()).unwrap() > 0);
    });
}

#[test]
fn shutdown_stops_a_waiting_git_with_its_children() {
    in_environment(&[("TRUEMARK_GIT_TIMEOUT", "100000")], |_| {
        let (listener, url) = silent_server();
        let follower = Follower::new(Settings::new(url));
        thread::scope(|scope| {
            let run = scope.spawn(|| block_on(follower.supervisor.sync(NAME)));
            let (mut connection, _) = listener.accept().unwrap();
            block_on(follower.supervisor.shutdown());
            connection.read_to_end(&mut Vec::new()).unwrap();
            assert!(!run.join().unwrap().is_ok_and(|report| report.converged));
        });
    });
}
