//! The options and the result fields of the `user` module.

use crate::contract::{Param, ParamKind, Spec};

const NOT_LINUX_HINT: &str = "It is for systems other than Linux.";

pub(super) const SPEC: &Spec = &Spec {
    names: &["ansible.builtin.user"],
    summary: "Creates, changes or removes a user.",
    params: &[&[
        Param::new("name", ParamKind::Text, "The user's name.").aliases(&["user"]).required(),
        Param::new("state", ParamKind::Choice(&["present", "absent"]), "Whether the user exists.").default("present"),
        Param::new("uid", ParamKind::Int, "The user's number."),
        Param::new("non_unique", ParamKind::Bool, "Allows a `uid` that another user has.").default("false"),
        Param::new("uid_min", ParamKind::Int, "The lowest number to choose for a new user."),
        Param::new("uid_max", ParamKind::Int, "The highest number to choose for a new user."),
        Param::new("system", ParamKind::Bool, "Gives a new user a number of the system's range.").default("false"),
        Param::new("comment", ParamKind::Text, "The full name, or a description."),
        Param::new("shell", ParamKind::Text, "The login shell."),
        Param::new("group", ParamKind::Text, "The primary group."),
        Param::new("groups", ParamKind::List(&ParamKind::Text), "The other groups."),
        Param::new("append", ParamKind::Bool, "Leaves the user in groups that `groups` does not name.")
            .default("false"),
        Param::new("home", ParamKind::Text, "The home directory."),
        Param::new("create_home", ParamKind::Bool, "Makes a missing home directory.")
            .aliases(&["createhome"])
            .default("true"),
        Param::new("move_home", ParamKind::Bool, "Moves the old home directory to `home`.").default("false"),
        Param::new("skeleton", ParamKind::Text, "The directory that a new home is a copy of."),
        Param::new("umask", ParamKind::Text, "The mask with which a new user's home is made."),
        Param::new("seuser", ParamKind::Text, "The SELinux user of a new user."),
        Param::new("password", ParamKind::Text, "The password's hash.").secret(),
        Param::new("update_password", ParamKind::Choice(&["always", "on_create"]), "When `password` is set.")
            .default("always"),
        Param::new("password_lock", ParamKind::Bool, "Whether logging in with the password is disabled."),
        Param::new("expires", ParamKind::Float, "When the account ends, in seconds since 1970. Negative for never."),
        Param::new("password_expire_min", ParamKind::Int, "The days before a password may be changed again."),
        Param::new("password_expire_max", ParamKind::Int, "The days after which it must be changed."),
        Param::new("password_expire_warn", ParamKind::Int, "The days of warning before that."),
        Param::new(
            "password_expire_account_disable",
            ParamKind::Int,
            "The days after that until the account is disabled.",
        ),
        Param::new("remove", ParamKind::Bool, "Removes the home directory with the user.").default("false"),
        Param::new("force", ParamKind::Bool, "Removes a user who is logged in, or replaces the SSH key.")
            .default("false"),
        Param::new("generate_ssh_key", ParamKind::Bool, "Makes an SSH key if there is none.").default("false"),
        Param::new("ssh_key_type", ParamKind::Text, "The key's type.").default("rsa"),
        Param::new("ssh_key_bits", ParamKind::Int, "The key's size."),
        Param::new("ssh_key_file", ParamKind::Text, "The key's file, relative to the home. By default .ssh/id_TYPE."),
        Param::new("ssh_key_comment", ParamKind::Text, "The key's comment."),
        Param::new("ssh_key_passphrase", ParamKind::Text, "It would be seen in a command line.").secret().unsupported(),
        Param::new("local", ParamKind::Bool, "The programs of libuser are not used.").default("false").unsupported(),
        Param::new("authorization", ParamKind::Text, NOT_LINUX_HINT).unsupported(),
        Param::new("hidden", ParamKind::Bool, NOT_LINUX_HINT).unsupported(),
        Param::new("login_class", ParamKind::Text, NOT_LINUX_HINT).unsupported(),
        Param::new("profile", ParamKind::Text, NOT_LINUX_HINT).unsupported(),
        Param::new("role", ParamKind::Text, NOT_LINUX_HINT).unsupported(),
    ]],
    returns: &[
        ("name", "The user's name."),
        ("state", "The option of that name."),
        ("uid", "The user's number."),
        ("group", "The number of the primary group."),
        ("groups", "The option of that name, with commas."),
        ("comment", "The full name."),
        ("home", "The home directory."),
        ("shell", "The login shell."),
        ("ssh_key_file", "The private key's path, with `generate_ssh_key`."),
        ("ssh_public_key", "The public key."),
        ("ssh_fingerprint", "The key's fingerprint."),
    ],
    ..Spec::BASE
};
