# A Ray cluster for turnledger, on Linux machines that you have. docs/deployment.md is the manual.
#
#   pip wheel --wheel-dir dist .
#   ray up cluster.yaml --yes --disable-usage-stats
#   ray exec cluster.yaml 'turnledger serve --app examples.refund_desk:app --host 0.0.0.0'
#
# Replace the addresses, the user and the key. Every node needs sshd, rsync, and as python3 the same
# Python, to the patch, with its venv module.
cluster_name: turnledger

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11]

auth:
  ssh_user: turnledger
  ssh_private_key: ~/.ssh/turnledger

# `ray up` copies this machine's ~/.ray/auth_token, made if it is missing, to every node.
# Whoever has that token can run code on them.
auth_mode: token

# On every node: on this machine.
file_mounts:
  # The package and all that it needs, as wheels. Nodes get the same versions, and need no index.
  ~/turnledger/wheels: ./dist
  # The application. ~/turnledger/app is on every node's PYTHONPATH.
  ~/turnledger/app/examples: ./examples
  # Lines of NAME='value', in mode 600: TURNLEDGER_DATABASE_URL, TURNLEDGER_JWT_SECRET, a model's key.
  ~/turnledger/secrets.env: ~/.config/turnledger/secrets.env

rsync_exclude: ["**/__pycache__"]

setup_commands:
  - chmod 700 ~/turnledger
  - test -x ~/turnledger/venv/bin/pip || python3 -m venv ~/turnledger/venv
  # The first takes a new build of the same version. The second brings what that build needs.
  - >-
    ~/turnledger/venv/bin/pip install --quiet --no-index --find-links ~/turnledger/wheels
    --force-reinstall --no-deps turnledger
  - ~/turnledger/venv/bin/pip install --quiet --no-index --find-links ~/turnledger/wheels turnledger
  # Ray runs each command, those of `ray exec` and `ray down` too, in a shell that reads ~/.bashrc.
  # sed drops the byte-order mark and the carriage returns of a secrets file that was saved on Windows.
  - >-
    printf '%s\n'
    '. ~/turnledger/venv/bin/activate'
    'set -a; . <(sed "1s/^\xEF\xBB\xBF//; s/\r$//" ~/turnledger/secrets.env); set +a'
    'export PYTHONPATH=~/turnledger/app TURNLEDGER_RAY_ADDRESS=auto'
    > ~/turnledger/profile
  - grep -qsF turnledger/profile ~/.bashrc || echo '. ~/turnledger/profile' >> ~/.bashrc

# A running head updates its workers when their commands change, but not when only the files do.
# So each release stamps the time into a command, in the head's copy of this file.
worker_setup_commands:
  - true RELEASE_STAMP
head_setup_commands:
  - sed -i "s/RELEASE_STAMP/$(date +%s)/g" ~/ray_bootstrap_config.yaml

# `ray stop` ends every Ray process of the user on that node, so give the cluster a user of its own.
#
# RAY_enable_autoscaler_v2: the second autoscaler never starts the local provider's workers.
# RAY_USAGE_STATS_REPORT_URL: a head with usage statistics off still reports that they are off.
#   It asks no cloud metadata address, because ~/ray_bootstrap_config.yaml names its provider.
# health_check: a node is lost after three missed checks, about 6 s. Ray's default is about a minute.
# worker_niceness: by default Ray runs actors as batch jobs, which any other program would starve.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)";
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --include-dashboard=false --disable-usage-stats --object-store-memory=500000000
    --system-config='{"health_check_period_ms": 500, "health_check_timeout_ms": 1500,
    "health_check_failure_threshold": 3, "worker_niceness": 0, "kill_worker_timeout_milliseconds": 500}'

worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)";
    ray start --address="$RAY_HEAD_IP:6379" --disable-usage-stats --object-store-memory=500000000
