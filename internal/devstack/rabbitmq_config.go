package devstack

import (
	"fmt"
	"strings"
)

// environment keeps the node, and rabbitmqctl, away from every file and port of a system-wide RabbitMQ.
func (r *RabbitMQ) environment() []string {
	return []string{
		"RABBITMQ_NODENAME=" + r.Node(),
		"RABBITMQ_CONF_ENV_FILE=" + r.Home.Path("rabbitmq-env.conf"),
		"RABBITMQ_CONFIG_FILE=" + r.Home.Path("rabbitmq.conf"),
		"RABBITMQ_CONFIG_FILES=" + r.Home.Path("conf.d"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + r.Home.Path("advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + r.Home.Path("enabled_plugins"),
		"RABBITMQ_MNESIA_BASE=" + r.Home.Path("data"),
		"RABBITMQ_LOG_BASE=" + r.Home.Path("log"),
		"RABBITMQ_LOGS=-",
		fmt.Sprint("RABBITMQ_DIST_PORT=", r.Home.Port(distributionPort)),
		"RABBITMQ_CTL_DIST_PORT_MIN=0",
		"RABBITMQ_CTL_DIST_PORT_MAX=0",
		fmt.Sprint("ERL_EPMD_PORT=", r.cluster.epmd.Home.Port(epmdPort)),
		"ERL_AFLAGS=+fnu -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"ERL_CRASH_DUMP_SECONDS=0",
		// Allowing input makes the start script exec the VM, so that our signals reach it.
		"RABBITMQ_ALLOW_INPUT=true",
		// Unbound, because every node would pin its schedulers to the same cores.
		"RABBITMQ_SCHEDULER_BIND_TYPE=u",
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-noinput",
	}
}

// files returns the node's configuration, by file name.
func (r *RabbitMQ) files() (map[string]string, error) {
	var settings []string
	for key, term := range r.options.Settings {
		settings = append(settings, "{"+key+", "+term+"}")
	}
	files := map[string]string{
		".erlang.cookie":  r.cluster.cookie,
		"rabbitmq.conf":   strings.Join(r.conf(), "\n") + "\n",
		"advanced.config": "[{rabbit, [" + strings.Join(settings, ", ") + "]}].\n",
		"enabled_plugins": "[].\n",
	}
	if r.options.Management {
		files["enabled_plugins"] = "[rabbitmq_management].\n"
	}
	if r.options.TLS != nil {
		return files, r.options.TLS.copyTo(files)
	}
	return files, nil
}

// conf returns the lines of rabbitmq.conf.
func (r *RabbitMQ) conf() []string {
	lines := []string{"default_user = " + user, "default_pass = " + r.cluster.password}
	if r.options.TLS == nil {
		lines = append(lines, "listeners.tcp.default = "+r.Address())
	} else {
		lines = append(lines,
			"listeners.tcp = none",
			"listeners.ssl.default = "+r.Address(),
			"ssl_options.cacertfile = "+r.Home.Path("ca.pem"),
			"ssl_options.certfile = "+r.Home.Path("cert.pem"),
			"ssl_options.keyfile = "+r.Home.Path("key.pem"),
			"ssl_options.verify = verify_peer",
			fmt.Sprint("ssl_options.fail_if_no_peer_cert = ", r.options.RequireClientCert),
		)
	}
	if r.options.Management {
		lines = append(lines,
			"management.tcp.ip = 127.0.0.1",
			fmt.Sprint("management.tcp.port = ", r.Home.Port(managementPort)),
			// Without the collector the API answers from live state, not from samples.
			"management_agent.disable_metrics_collector = true",
		)
	}
	if r.options.Join != nil {
		lines = append(lines,
			"cluster_formation.peer_discovery_backend = classic_config",
			"cluster_formation.classic_config.nodes.1 = "+r.options.Join.Node(),
			"cluster_formation.classic_config.nodes.2 = "+r.Node(),
		)
	}
	return lines
}
