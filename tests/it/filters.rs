//! Filters, tests and lookups, through the real program.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::Project;

/// Evaluates each expression in a task of its own, and gives its value as JSON or else the task's output.
fn evaluate(project: &Project, expressions: &[&str]) -> Vec<Result<Value, String>> {
    let task =
        |expression| json!({"debug": {"msg": format!("{{{{ [{expression}] | to_json }}}}")}, "ignore_errors": true});
    let tasks: Vec<_> = expressions.iter().map(task).collect();
    project.write("variables.yml", include_str!("filters/variables.yml"));
    let play = json!([{"hosts": "localhost", "gather_facts": false, "vars_files": ["variables.yml"], "tasks": tasks}]);
    project.write("play.yml", play.to_string());
    let run = project.run("apply play.yml");
    let value = |output: &str| {
        let message = output.lines().find_map(|line| line.strip_prefix("    \"msg\": "))?;
        serde_json::from_str::<[Value; 1]>(&serde_json::from_str::<String>(message).ok()?).ok().map(|[value]| value)
    };
    let outputs = run.exits(0).output.split("\nTASK [").skip(1);
    let results: Vec<_> = outputs.map(|output| value(output).ok_or_else(|| output.to_owned())).collect();
    assert_eq!(results.len(), expressions.len());
    results
}

/// Each line is an expression, `=>`, and its value in JSON, or `fails` and perhaps a part of the message.
fn check(project: &Project, table: &str) {
    let rows = table.trim().lines().map(|row| row.trim().split_once("  =>  ").expect("a row has two sides"));
    let (expressions, expectations): (Vec<_>, Vec<_>) = rows.unzip();
    let mut wrong = Vec::new();
    for ((expression, expected), result) in expressions.iter().zip(expectations).zip(evaluate(project, &expressions)) {
        let is_right = match (expected.strip_prefix("fails"), &result) {
            (Some(message), Err(output)) => output.contains("FAILED") && output.contains(message.trim()),
            // As text, so that the order of keys counts too.
            (None, Ok(value)) => {
                let [got, wanted] = [value, &serde_json::from_str(expected).expect("JSON")].map(Value::to_string);
                got == wanted
            }
            _ => false,
        };
        wrong.extend((!is_right).then(|| format!("{expression}\n  expected {expected}\n  got {result:?}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn values_are_those_recorded_from_ansible() {
    check(&Project::new(&[]), include_str!("filters/recorded.txt"));
}

#[test]
fn results_are_steady_and_sound_where_ansible_s_are_not() {
    let table = r#"
        ['b', 'a', 'c'] | difference(['a'])  =>  ["b", "c"]
        {'a': l, 'b': l} | to_yaml  =>  "a: [1, 2]\nb: [1, 2]\n"
        users | groupby('team', default='none') | map('first')  =>  ["none"]
        users | json_query('sort_by(@, &n)[].n')  =>  ["Al", "bob", "cy"]
        lookup('password', '/dev/null length=5', seed='a')  =>  "I:iwm"
        ['10', '9', '11'] | vlan_parser  =>  ["9-11"]
        '10.0.0.5/24' | ipaddr('ip_wildcard')  =>  "10.0.0.5 0.0.0.255"
        '10.0.0.5/24' | ansible.netcommon.ipaddr('netmask')  =>  "255.255.255.0"
        'YQ==YQ==' | b64decode  =>  fails not valid base64
    "#;
    check(&Project::new(&[]), table);
}

#[test]
fn sizes_from_input_meet_a_limit_that_names_itself() {
    let table = r"
        'a' | center(10 ** 12)  =>  fails limit of 64 MiB
        nl | indent(10 ** 12)  =>  fails limit of 64 MiB
        [[1]] | to_json(indent=10 ** 12)  =>  fails limit of 64 MiB
        'a' | comment(prefix_count=10 ** 12)  =>  fails limit of 64 MiB
        l | product(repeat=64)  =>  fails limit of 1000000 items
        range(30) | permutations  =>  fails limit of 1000000 items
        range(90) | combinations(45)  =>  fails limit of 1000000 items
        l | slice(10 ** 12)  =>  fails limit of 1000000 items
        '::/0' | usable_range  =>  fails limit of 1000000 items
        query('sequence', 'count=10000000000')  =>  fails limit of 1000000 items
        'a' | password_hash(rounds=999999999)  =>  fails limit of 10000000
        l | json_query('(' * 5000)  =>  fails limit of 200 operators
    ";
    check(&Project::new(&[]), table);
}

#[test]
fn a_password_is_made_once_and_kept_from_other_users() {
    let project = Project::new(&[]);
    let expressions = ["lookup('password', 'keys/db')", "lookup('password', 'keys/db encrypt=md5_crypt')"];
    let first = evaluate(&project, &expressions);
    assert_eq!(evaluate(&project, &expressions), first);
    let [password, hash] = [0, 1].map(|at| first[at].as_ref().unwrap().as_str().unwrap());
    let (file, salt) = (project.path().join("keys/db"), hash.split('$').nth(2).unwrap());
    assert_eq!(std::fs::read_to_string(&file).unwrap(), format!("{password} salt={salt}\n"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

/// Serves two lines at `/open`, the same at `/closed` to `me:secret` alone, and a redirect at `/moved`. `/in` leads
/// to `/closed`, and so does `/away`, under another name of the host.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let address = listener.local_addr().expect("an address").to_string();
    let away = format!("302 Found\r\nLocation: http://{}/closed", address.replace("127.0.0.1", "localhost"));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let status = match request.split(' ').nth(1) {
                Some("/closed") if !request.contains("Basic bWU6c2VjcmV0") => "401 Unauthorized",
                Some("/open" | "/closed") => "200 OK",
                Some("/moved") => "302 Found\r\nLocation: /open",
                Some("/in") => "302 Found\r\nLocation: /closed",
                Some("/away") => &away,
                _ => "404 Not Found",
            };
            _ = write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 4\r\n\r\na\nb\n");
        }
    });
    address
}

#[test]
fn the_url_lookup_follows_redirects_and_logs_in() {
    let table = r#"
        query('url', 'http://SERVER/open')  =>  ["a", "b"]
        lookup('url', 'http://SERVER/moved', split_lines=false)  =>  "a\nb\n"
        lookup('url', 'http://SERVER/moved', follow_redirects='none')  =>  fails 302
        query('url', 'http://SERVER/closed', username='me', password='secret')  =>  ["a", "b"]
        query('url', 'http://SERVER/closed')  =>  fails 401
        query('url', 'http://SERVER/in', headers={'Authorization': 'Basic bWU6c2VjcmV0'})  =>  ["a", "b"]
        query('url', 'http://SERVER/away', headers={'Authorization': 'Basic bWU6c2VjcmV0'})  =>  fails 401
        query('url', 'http://SERVER/gone')  =>  fails 404
    "#;
    check(&Project::new(&[]), &table.replace("SERVER", &serve()));
}
