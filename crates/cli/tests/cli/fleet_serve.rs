//! `serve --config`: mirrors, hooks, notifications and readiness, across reloads and kills.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use base64::Engine;
use ring::hmac;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use truemark_tests::Repo;

use crate::{serve::Served, support::Shell};

const SECRET: &str = "a-secret-for-tests";

#[track_caller]
fn until(what: &str, mut holds: impl FnMut() -> bool) {
    // The bound is only there to end a test that would hang.
    assert!((0..3000).any(|_| holds() || (thread::sleep(Duration::from_millis(20)), false).1), "never: {what}");
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mood {
    #[default]
    Accepts,
    Refuses,
    Hangs,
}

/// Takes notifications that are rightly signed.
#[derive(Clone)]
struct Receiver {
    url: String,
    inbox: Arc<Mutex<Inbox>>,
}

#[derive(Default)]
struct Inbox {
    mood: Mood,
    accepted: Vec<Value>,
    unanswered: Vec<TcpStream>,
}

impl Receiver {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver = Self { url: format!("http://{}/hook", listener.local_addr().unwrap()), inbox: Arc::default() };
        let taker = receiver.clone();
        thread::spawn(move || listener.incoming().for_each(|stream| taker.take(stream.unwrap()).unwrap_or_default()));
        receiver
    }

    fn take(&self, mut stream: TcpStream) -> Option<()> {
        let mut reader = BufReader::new(&stream);
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ")?.parse().ok()?];
        reader.read_exact(&mut body).ok()?;
        let signature = hex::decode(header("truemark-signature: sha256=")?).ok()?;
        hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()), &body, &signature).ok()?;
        let mut inbox = self.inbox.lock().unwrap();
        let status = match inbox.mood {
            Mood::Hangs => {
                inbox.unanswered.push(stream);
                return None;
            }
            Mood::Refuses => "503 Down",
            Mood::Accepts => {
                inbox.accepted.push(serde_json::from_slice(&body).unwrap());
                "204 Taken"
            }
        };
        write!(stream, "HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n").ok()
    }

    fn turns(&self, mood: Mood) {
        self.inbox.lock().unwrap().mood = mood;
    }

    fn is_held_up(&self) -> bool {
        !self.inbox.lock().unwrap().unanswered.is_empty()
    }

    /// One field of each notification, without those that were repeated.
    fn heard(&self, field: &str) -> Vec<Value> {
        let mut accepted = self.inbox.lock().unwrap().accepted.clone();
        accepted.dedup();
        accepted.iter().map(|notice| notice[field].clone()).collect()
    }
}

fn serve_at(shell: &Shell, address: &str) -> Served {
    let mut command = shell.command(&format!("serve --json --log-format json --config fleet.toml --listen {address}"));
    let secrets = ["TRUEMARK_TOKEN", "TRUEMARK_WEBHOOK_SECRET", "TRUEMARK_NOTIFY_SECRET"];
    Served::start(command.envs(secrets.map(|name| (name, SECRET))))
}

fn serve(shell: &Shell) -> Served {
    serve_at(shell, "127.0.0.1:0")
}

fn is_ready(served: &Served) -> bool {
    served.get("/readyz", "").0 == 200
}

fn has_metric(served: &Served, line: &str) -> bool {
    std::io::read_to_string(served.get("/metrics", SECRET).1).unwrap().contains(line)
}

fn reload(served: &Served) {
    kill_process(Pid::from_child(&served.process.0), Signal::HUP).unwrap();
}

fn text(shell: &Shell, path: &str) -> String {
    fs::read_to_string(shell.home.join(path)).unwrap_or_default()
}

#[test]
fn the_service_is_ready_once_each_partition_has_content_and_each_mirror_is_published() {
    let file =
        "[partitions.docs]\nsource = 'src'\nmirror = 'live'\ncheck = 'test -e ok'\n[partitions.late]\nsource = 'late'";
    let shell = Shell::with(&[("src/a", "1"), ("fleet.toml", file)]);
    let served = serve(&shell);
    until("the check fails", || shell.ok("status docs").contains("`check`"));
    assert!(has_metric(&served, "truemark_partition_failing_subscribers{partition=\"docs\"} 1"));
    assert!(std::io::read_to_string(served.get("/readyz", "").1).unwrap().contains("not ready: 2"));
    shell.put("ok", "");
    until("the mirror is published", || text(&shell, "live/a") == "1");
    assert!(!is_ready(&served));
    shell.home.write("arriving/a", "1");
    fs::rename(shell.home.join("arriving"), shell.home.join("late")).unwrap();
    until("the source that was down is tried again", || is_ready(&served));
    fs::remove_dir_all(shell.home.join("late")).unwrap();
    shell.run("sync late").exited(1);
    assert!(is_ready(&served));
    served.stop().lines().for_each(|line| assert!(serde_json::from_str::<Value>(line).unwrap()["level"].is_string()));
}

#[test]
fn what_is_erased_after_remove_leaves_the_mirror_while_the_service_runs_or_when_it_starts_without_its_source() {
    for (erase, is_running) in [("redact docs s", true), ("redact docs s", false), ("purge docs", false)] {
        let file = "[partitions.docs]\nsource = 'src'\nmirror = 'live'";
        let shell = Shell::with(&[("src/s", "secret"), ("fleet.toml", file)]);
        let served = serve(&shell);
        until("it is ready", || is_ready(&served));
        let running = if is_running { Some(served) } else { (served.stop(), None).1 };
        shell.home.remove("src");
        shell.ok("remove docs");
        shell.ok(erase);
        let served = running.unwrap_or_else(|| serve(&shell));
        until(erase, || !shell.home.join("live/s").exists());
        until("a partition without content is not ready", || !is_ready(&served));
        served.stop();
    }
}

#[test]
fn sighup_applies_a_good_file_and_syncs_and_a_bad_one_changes_nothing() {
    let file = "[partitions.docs]\nsource = 'src'\nmirror = 'live'\n";
    let shell = Shell::with(&[("src/a", "1"), ("fleet.toml", file)]);
    let served = serve(&shell);
    until("it is ready", || is_ready(&served));
    shell.home.write("fleet.toml", format!("{file}exclude = 'a'\nevry = '1s'"));
    reload(&served);
    until("the file is refused", || has_metric(&served, "truemark_fleet_reload_failed 1"));
    shell.put("b", "2");
    until("the mirror goes on", || text(&shell, "live/b") == "2" && text(&shell, "live/a") == "1");

    shell.home.write("src/a", "3");
    shell
        .home
        .write("fleet.toml", file.replace("live", "moved") + "[partitions.more]\nsource = 'src'\nmirror = 'live2'");
    reload(&served);
    until("the file is applied", || text(&shell, "moved/a") == "3" && text(&shell, "live2/a") == "3");
    assert!(text(&shell, "live/a") == "1" && has_metric(&served, "truemark_fleet_reload_failed 0"));
    assert!(served.stop().contains("line 5: there is no key `evry`"));
}

#[test]
fn the_status_lists_healthy_mirrors_and_notifications_without_secrets_until_the_file_drops_them() {
    let receiver = Receiver::start();
    let docs = "[partitions.docs]\nsource = 'src'\n";
    let hooks = format!("mirror = 'live'\nexec = 'true hunter2'\nnotify = '{}/hunter2?room=hunter2'\n", receiver.url);
    let late = "[partitions.late]\nsource = 'late'\nmirror = 'later'";
    let shell = Shell::with(&[("src/a", "1"), ("fleet.toml", &format!("{docs}{hooks}{late}"))]);
    let served = serve(&shell);
    let up_to_date = || {
        let status = shell.json("status docs");
        let followers = status["followers"].as_array().unwrap().iter().filter(|each| each["seq"] == status["seq"]);
        followers.map(|each| each["detail"].as_str().unwrap().to_owned()).collect::<BTreeSet<_>>()
    };
    let both = BTreeSet::from(["to `127.0.0.1`", "with an `exec` hook"].map(String::from));
    until("both are listed", || text(&shell, "live/a") == "1" && up_to_date() == both);
    shell.put("b", "2");
    until("both have the edit", || up_to_date() == both);
    assert!(text(&shell, "live/b") == "2" && !shell.json("status docs").to_string().contains("hunter2"));
    until("a mirror waits for its content", || shell.run("status late --json").object()["followers"][0]["seq"] == 0);

    shell.home.write("fleet.toml", docs);
    reload(&served);
    until("they are gone", || shell.json("status docs")["followers"] == json!([]));
    served.stop();
}

#[test]
fn notifications_come_in_order_after_an_outage_and_a_kill_and_a_hung_receiver_delays_no_other() {
    let (receiver, hung) = (Receiver::start(), Receiver::start());
    hung.turns(Mood::Hangs);
    let file = format!(
        "[defaults]\nsource = 'src'\n[partitions.docs]\nnotify = '{}'\n[partitions.other]\nnotify = '{}'\nmirror = 'live'",
        receiver.url, hung.url
    );
    let shell = Shell::with(&[("src/a", "1"), ("fleet.toml", &file)]);
    let served = serve(&shell);
    until("the first tree is told", || {
        receiver.heard("whole_tree") == [true] && hung.is_held_up() && is_ready(&served)
    });

    receiver.turns(Mood::Refuses);
    shell.put("a", "mine");
    shell.home.write("src/a", "theirs");
    shell.ok("sync docs");
    shell.ok("resolve docs a --theirs");
    until("the status says so", || shell.ok("status docs").contains("notify since"));
    drop(served);
    shell.put("b", "while the service is down");
    receiver.turns(Mood::Accepts);
    let served = serve(&shell);
    until("all is delivered", || receiver.heard("type").len() == 6);
    assert_eq!(receiver.heard("type"), ["changed", "changed", "needs_attention", "changed", "recovered", "changed"]);
    assert_eq!(receiver.heard("reason")[2], "`a` is in conflict with upstream");
    assert_eq!(receiver.heard("changes")[5][0]["path"], "b");
    until("nothing is behind", || shell.json("status docs")["behind"] == json!([]));
    served.stop();
}

fn gitea(method: &str, route: &str, body: Value) {
    let [server, login] = ["", "_AUTH"].map(|name| std::env::var(format!("TRUEMARK_TEST_GITEA{name}")).unwrap());
    let login = format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(login));
    let request = ureq::http::Request::builder().method(method).uri(format!("{server}/api/v1/{route}"));
    let request = request.header("authorization", login).header("content-type", "application/json");
    ureq::config::Config::builder()
        .proxy(None)
        .build()
        .new_agent()
        .run(request.body(body.to_string()).unwrap())
        .unwrap();
}

/// A repository on the real Gitea, with a webhook to an address at which a service can listen again and again.
struct Forge {
    repo: Repo,
    name: String,
    url: String,
    address: String,
}

impl Forge {
    fn new(content_type: &str) -> Self {
        let (server, name) = (std::env::var("TRUEMARK_TEST_GITEA").unwrap(), format!("fleet{}", fastrand::u64(..)));
        gitea("POST", "user/repos", json!({ "name": name }));
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let forge = Self { repo: Repo::with(&[]), url: format!("{server}/tester/{name}.git"), name, address };
        forge.push("first");
        let config = json!({ "url": format!("http://{}/webhooks/gitea", forge.address), "content_type": content_type, "secret": SECRET });
        let hook = json!({ "type": "gitea", "active": true, "events": ["push", "workflow_run"], "config": config });
        gitea("POST", &format!("repos/tester/{}/hooks", forge.name), hook);
        forge
    }

    fn push(&self, text: &str) -> String {
        self.repo.write("a", text);
        let (commit, login) = (self.repo.commit(), std::env::var("TRUEMARK_TEST_GITEA_AUTH").unwrap());
        self.repo.git(&["push", "-q", &self.url.replace("://", &format!("://{login}@")), "main"]);
        commit
    }
}

#[test]
#[ignore = "needs Gitea"]
fn a_push_to_gitea_reaches_the_mirror_the_hook_and_the_receiver_wherever_the_service_is_killed() {
    let (forge, receiver) = (Forge::new("json"), Receiver::start());
    // Each step waits while a file of its name is there, so that the kill comes just before it.
    let shell =
        Shell::with(&[("step", "cd \"${0%/*}\"; touch \"at-$1\"; while [ -e \"hold-$1\" ]; do sleep 0.05; done")]);
    let step = |name: &str| format!("sh {}/step {name}", shell.home.location());
    // A hook outlives a service that is killed, and must not pass for the one that the next service runs.
    let check = step("swap");
    let exec = format!("{} && kill -0 $PPID && cp a {}/hooked", step("hook"), shell.home.location());
    let (source, notify) = (&forge.url, &receiver.url);
    let keys = format!("source = '{source}'\nmirror = 'live'\ncheck = '{check}'\nexec = '{exec}'\nnotify = '{notify}'");
    shell.home.write("fleet.toml", format!("[partitions.docs]\n{keys}"));
    let mut served = serve_at(&shell, &forge.address);
    until("it is ready", || is_ready(&served) && text(&shell, "hooked") == "first" && receiver.heard("id").len() == 1);

    let set_private =
        |private: bool| gitea("PATCH", &format!("repos/tester/{}", forge.name), json!({ "private": private }));
    for killed_before in ["nothing", "run", "swap", "hook", "notification"] {
        ["at-swap", "at-hook"].iter().for_each(|mark| drop(fs::remove_file(shell.home.join(mark))));
        shell.home.write(&format!("hold-{killed_before}"), "");
        set_private(killed_before == "run");
        receiver.turns(if killed_before == "notification" { Mood::Hangs } else { Mood::Accepts });
        let commit = forge.push(killed_before);
        until(killed_before, || match killed_before {
            "nothing" => true,
            "run" => shell.json("status docs")["behind_source_since"].is_string(),
            "notification" => receiver.is_held_up(),
            step => shell.home.join(&format!("at-{step}")).exists(),
        });
        if killed_before != "nothing" {
            drop(served);
            let undone = if killed_before == "hook" { "hooked" } else { "live/a" };
            assert!(killed_before == "notification" || text(&shell, undone) != killed_before);
            fs::remove_file(shell.home.join(&format!("hold-{killed_before}"))).unwrap();
            set_private(false);
            receiver.turns(Mood::Accepts);
            served = serve_at(&shell, &forge.address);
        }
        until("the mirror and the hook have it", || {
            [text(&shell, "live/a"), text(&shell, "hooked")] == [killed_before; 2]
        });
        until("the receiver has it", || receiver.heard("revision").contains(&json!(commit)));
    }
    until("nothing is behind", || shell.run("status --check").code == 0);
    served.stop();
}

#[test]
#[ignore = "needs Gitea"]
fn giteas_forms_are_accepted_and_a_renamed_repository_is_still_followed() {
    let mut forge = Forge::new("form");
    let shell =
        Shell::with(&[("fleet.toml", &format!("[partitions.docs]\nsource = '{}'\nmirror = 'live'", forge.url))]);
    let served = serve_at(&shell, &forge.address);
    until("it is ready", || is_ready(&served));
    forge.push("second");
    until("the push lands", || text(&shell, "live/a") == "second");
    gitea("PATCH", &format!("repos/tester/{}", forge.name), json!({ "name": format!("{}-new", forge.name) }));
    forge.url = forge.url.replace(".git", "-new.git");
    forge.push("third");
    until("the push lands under the new name", || text(&shell, "live/a") == "third");
    served.stop();
}
