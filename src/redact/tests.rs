use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Made up. It is put into the shapes below at run time, so that no scanner takes this file for a leak.
const NOISE: &str = "r4Tq8ZbN1xWm6KdP3vHs9LcY2gFj7AeU5n0B";

/// One a line. `§` stands for the noise, `¶` for a line end, and `«…»` marks any other secret.
const SECRETS: &str = r#"
    Authorization: Bearer §
    curl -H "authorization: token §"
    {"Authorization": "Basic «dXNlcjpodW50ZXI=»"}
    Cookie: theme=dark; session=§
    x-api-key: §
    sk-ant-api03-§
    (sk_live_§)
    ghp_§
    github_pat_§_§
    glpat-§
    xoxb-1234-§
    AIza§
    AKIA«Q3ZB7XWM6KDP2VHS»
    eyJ§.§.§
    SG.§.§
    https://hooks.slack.com/services/T01/B02/§
    postgres://app:«p@ss:w0rd»@db.internal/app
    redis://:«hunter»@cache:6379
    https://§@git.example/repo
    https://host/cb?access_token=§&state=1
    https://host/blob?sv=1&sig=§
    Server=db;Uid=app;Pwd=«hunter2x»;
    password=«hunter2»
    password=«correcthorse»
    password: «hunter2»
    Password: «Hunter2!x»
    password = «s3cr3t-value»
    PGPASSWORD=«letmein» psql
    export DB_PASSWORD='«two words 9»'
    DB_PASSWORD=«Tr0ub4dor&3(x)»
    STRIPE_KEY=§
    SECRET_KEY_BASE=§
    aws_secret_access_key = «kPzmwQRtvHGNB/J4XDFWL/cTyVhqZMNBLKJHGFDS»
    aws_secret_access_key = /§
    token = §.§
    api_key: «qWxZrTpLmKvBnHgFdScJyUeA»
    "client_secret": "§"
    config["password"] = "«hunter2»"
    const API_KEY: &str = "§";
    password: str = "«hunter2»"
    const token = `§`
    apiKey := "§"
    :password => '«hunter2»'
    **Password:** §
    <password>«hunter2»</password>
    deploy --token § --force
    curl -u admin:«hunter2» https://host
    -----BEGIN RSA PRIVATE KEY-----¶§§¶«Qx==»¶-----END RSA PRIVATE KEY-----
    -----BEGIN OPENSSH PRIVATE KEY-----¶§¶§
    -----BEGIN RSA PRIVATE KEY-----¶Proc-Type: 4,ENCRYPTED¶¶§¶-----END RSA PRIVATE KEY-----
    "-----BEGIN PRIVATE KEY-----\n" +¶  "§\n" +¶  "-----END PRIVATE KEY-----"
    ------BEGIN PRIVATE KEY-----¶-§¶-/§¶------END PRIVATE KEY-----"#;

const CODE: &str = r#"
    token: String
    pub token: Option<Sha256Token>,
    let token = lexer.next_token()?;
    let secret: [u8; 32] = rng.random();
    Token::Identifier(name) => token = Token::Utf8Literal,
    password: Argon2Hash,
    secret: Ed25519SigningKey,
    password = input()
    password = getpass.getpass("Password: ")
    password: str | None = None
    connect(user=user, password=password)
    login(password=form_value, token=args.token)
    api_key = os.environ["OPENAI_API_KEY"]
    SECRET_KEY = settings.SECRET_KEY
    if token == expected or password != confirmation:
    password = password2
    const token = await getAccessTokenByIdFromDb();
    const apiKey = process.env.API_KEY;
    password: string;
    password: z.string().min(8),
    token: "identifier",
    token = "sha256"
    "password": "string"
    PASSWORD = "password"
    headers: { Authorization: `Bearer ${token}` }
    const token = `${prefix}-${id}`
    <input type="password" name="password" key={item.id} />
    <password>${env.DB_PASSWORD}</password>
    token, err := jwt.Parse(raw, keyFunc)
    Password string `json:"password,omitempty"`
    private String password = null;
    char *token = strtok(line, " ");
    token = parser->current_token;
    password = params[:password]
    TOKEN=$(cat token.txt)
    PASSWORD="${DB_PASSWORD:-}"
    PWD=/home/me/project1
    OLDPWD=/srv/app2/Releases/20240101120000
    token: ${{ secrets.GITHUB_TOKEN }}
    key: cargo-linux-x86_64-1a2b3c4d5e6f7a8b
    cache_key = "users:1234567:profile"
    CACHE_KEY=dependencies
    PRIMARY_KEY=user_id
    max_tokens=100000
    private_key: certs/server1.pem
    token: https://auth.example/OAuth2/v2/token
    UPDATE users SET password = :password WHERE id = 1
    docker login --password-stdin; gh auth login --with-token < file
    the --token option and the --password argument
    docker run -u 1000:1000 image
    Authorization: Bearer <token>
    Bearer authentication is described in RFC 6750.
    The password: required, and the token: optional.
    https://user:${PASSWORD}@host and http://localhost:8080/@scope/pkg
    ssh://git@github.com/owner/repo.git
    task-management-system-overview and sk-learn-compatible-estimators
    commit 3f2a9c1e8b7d6f5a4c3b2a1908f7e6d5c4b3a291
    if pem.starts_with("-----BEGIN PRIVATE KEY-----") && pem.ends_with("-----END PRIVATE KEY-----") {"#;

fn redactor() -> Redactor {
    Redactor { enabled: true, known: Vec::new(), hidden: RefCell::default() }
}

fn rows(table: &str) -> impl Iterator<Item = &str> {
    table.trim().lines().map(str::trim)
}

/// As it is, as a raw log has it, and as a log has it when it was JSON already.
fn encodings(text: &str) -> [String; 3] {
    let once = Value::from(text).to_string();
    [text.to_owned(), Value::from(once.as_str()).to_string(), once]
}

#[test]
fn secrets_are_hidden_whole_and_their_surroundings_kept() {
    let mut leaks = Vec::new();
    for row in rows(SECRETS) {
        let secret = row.split(['«', '»']).nth(1).unwrap_or(NOISE);
        let shape = row.replace('§', NOISE).replace('¶', "\n").replace(['«', '»'], "");
        let ends = [&secret[..4], &secret[secret.len() - 4..], &NOISE[..4]];
        for lead in ["before\n", "before \x1b[31m"] {
            for text in encodings(&format!("{lead}{shape}\n# after")) {
                let shown = redactor().redact(&text).into_owned();
                let has_leaked = ends.iter().any(|end| shown.contains(end));
                if has_leaked || !shown.contains("before") || !shown.contains("# after") {
                    leaks.push(shown);
                }
            }
        }
    }
    assert!(leaks.is_empty(), "{leaks:#?}");
}

#[test]
fn ordinary_code_is_spared() {
    let texts = rows(CODE).chain([CODE]).flat_map(encodings);
    let changed: Vec<String> = texts
        .filter_map(|text| Some(redactor().redact(&text).into_owned()).filter(|shown| *shown != text))
        .map(|shown| shown.chars().take(150).collect())
        .collect();
    assert!(changed.is_empty(), "{changed:#?}");
}

#[test]
fn each_hidden_value_counts_once() {
    let redactor = Redactor { known: vec!["a known value".to_owned()], ..redactor() };
    let mut value =
        serde_json::json!({"a": [format!("token=ghp_{NOISE}"), format!("ghp_{NOISE}")], "b": "a known value"});
    redactor.redact_json(&mut value);
    assert_eq!((value, redactor.hidden()), (serde_json::json!({"a": ["token=***", "***"], "b": "***"}), 2));
}

/// A rule that took quadratic time would not finish.
#[test]
fn a_secret_is_found_after_a_long_run_of_near_misses() {
    for near_miss in ["token=\"", "token", "token: a ", "a://b:", "eyJ", "sk-", "-----BEGIN PRIVATE KEY-----.", "\\"] {
        let text = near_miss.repeat(100_000 / near_miss.len()) + "\n\npassword=" + NOISE;
        assert!(!redactor().redact(&text).contains(NOISE), "{near_miss}");
    }
}

/// Text made of the pieces that the rules look for, and of characters of every width.
fn fragments() -> impl Strategy<Value = String> {
    r#"(password|token|Bearer |sk-|a://|-----BEGIN PRIVATE KEY-----|-----END|[=:@"'\\ \n]|[a-zA-Z0-9]{1,20}|\PC){0,30}"#
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn redaction_only_ever_replaces_parts_with_the_mask(text in fragments()) {
        let text = text.replace('*', "");
        let (shown, mut rest) = (redactor().redact(&text).into_owned(), text.as_str());
        for kept in shown.split(MASK) {
            let found = rest.split_once(kept);
            prop_assert!(found.is_some(), "{shown}");
            rest = found.unwrap().1;
        }
    }

    #[test]
    fn a_generated_secret_is_hidden_whatever_surrounds_it(
        before in fragments(),
        label in "ghp_|sk-|Authorization: Bearer |API_TOKEN=|password: |secret = ",
        secret in "([a-zA-Z]{2,6}[0-9]){8}",
        after in fragments(),
    ) {
        for text in encodings(&format!("{before}\n{label}{secret}\n{after}")) {
            prop_assert!(!redactor().redact(&text).contains(&secret), "{text}");
        }
    }
}
