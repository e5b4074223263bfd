//! `runbook vars`.

use runbook::internal::value::vault::encrypt;

use crate::support::Project;

fn project() -> Project {
    Project::new(&[
        ("hosts", "[web]\nweb1 port=8443\nweb2\n[web:vars]\nport=8080\n"),
        ("group_vars/all.yml", "url: 'http://{{ inventory_hostname }}:{{ port }}'\nport: 80\nbroken: '{{ nope }}'\n"),
        ("roles/a/defaults/main.yml", "workers: 1\n"),
        ("roles/b/defaults/main.yml", "workers: 2\n"),
        ("roles/a/tasks/main.yml", "- debug:\n  vars: {only_here: 1}\n"),
        ("roles/b/tasks/main.yml", "- debug:\n"),
        (
            "site.yml",
            "- {name: Web, hosts: web, roles: [{role: a, url: 1}, b], vars: {colour: red}}\n\
             - {name: Other, hosts: web2, vars: {colour: blue}}\n",
        ),
    ])
}

#[test]
fn a_variable_shows_what_set_it_and_what_it_overrode() {
    let project = project();
    assert_eq!(
        project.run("vars web1 port -i hosts -e port=1").exits(0).output,
        "port: \"1\"\n  set by --extra-vars:1 (extra variable)\n  overrides hosts:2 (inventory): 8443\n  \
         overrides group_vars/all.yml:2 (inventory): 80\n  overrides hosts:5 (inventory): 8080\n"
    );
    project.run("vars web1 url -i hosts").says("url: \"http://web1:8443\"\n  written as \"http://{{ inventory_h");
    project.run("vars web1 broken -i hosts").exits(0).says("broken: \"{{ nope }}\"\n  cannot be rendered: `nope`");
    project.run("vars web2 -i hosts").exits(0).says("\nport: 80  # group_vars/all.yml:2 (inventory)\n");
    project.run("vars web1 groups -i hosts").exits(0).says("set by built in");
}

#[test]
fn a_playbook_adds_its_plays_on_the_host_and_their_roles() {
    let project = project();
    let run = |name| project.run(&format!("vars web1 {name} -i hosts --playbook site.yml"));
    run("colour").exits(0).says("PLAY [Web]\ncolour: \"red\"").never_says("blue").never_says("ROLE");
    run("url").says("PLAY [Web], ROLE [a]\nurl: 1\n  set by site.yml:1 (parameter)").never_says("ROLE [b]");
    run("workers").says(
        "PLAY [Web]\nworkers: 2\n  set by roles/b/defaults/main.yml:1 (role default)\n  \
         overrides roles/a/defaults/main.yml:1 (role default): 1\n",
    );
    run("only_here").exits(1);
}

#[test]
fn a_wrong_name_gets_a_suggestion() {
    let project = project();
    project.run("vars wbe1 -i hosts").exits(1).says("did you mean `web1`?");
    project.run("vars web -i hosts").exits(1).says("matches 2 hosts");
    project.run("vars web1 prot -i hosts").exits(1).says("did you mean `port`?");
}

#[test]
fn short_secrets_stay_hidden_in_whatever_is_made_of_them() {
    let inline = encrypt(b"zq1", b"key", None).replace('\n', "\n  ");
    let variables = format!(
        "pin: !vault |\n  {inline}\n\
         db: {{host: db1, password: zq2}}\n\
         ansible_become_pass: zq3\n\
         url: 'pg://{{{{ db.host }}}}:{{{{ db.password }}}}/{{{{ pin }}}}'\n\
         loud: '{{{{ pin | upper }}}}'\n\
         theirs: '{{{{ hostvars.b.word }}}}'\n\
         next: '{{{{ number + 1 }}}}'\n\
         place: '{{{{ db.host }}}}'\n\
         bad: '{{{{ {{}}[pin] }}}}'\n"
    );
    let project = Project::new(&[
        ("key", "key"),
        ("hosts", "a\nb\n"),
        ("host_vars/a.yml", &variables),
        ("group_vars/all.yml", &encrypt(b"word: zq4\nnumber: 9731\nplace: zq5\n", b"key", None)),
    ]);
    for name in ["", "pin", "db", "ansible_become_pass", "url", "loud", "theirs", "next", "place", "number", "bad"] {
        let run = project.run(&format!("vars a {name} -i hosts --vault-password-file key"));
        run.exits(0).never_says("zq").never_says("ZQ").never_says("9731").never_says("9732");
    }
    let all = project.run("vars a -i hosts --vault-password-file key");
    all.says("url: \"pg://db1:********/********\"").says("place: \"db1\"").says("loud: \"********\"");
    project.write("group_vars/all.yml", "");
    project.run("vars a url -i hosts").exits(0).says("no vault password was given").never_says("zq");
}
