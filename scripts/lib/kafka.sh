# shellcheck shell=bash
# Builds the sink connector, and fetches what it is tested with: Kafka and
# Debezium from Maven Central, and MySQL from conda-forge.

maven() {
	require_packages maven default-jdk-headless
	quietly mvn --batch-mode --quiet "$@"
}

# Sets CONNECT_ARCHIVE to the connector's plugin archive.
build_connector() {
	local version
	version=$(package_version <"$CHECKOUT/replapply.control")
	maven --file "$CHECKOUT/connect/pom.xml" -Drevision="$version" clean package
	CONNECT_ARCHIVE=$CHECKOUT/connect/target/replapply-connect-$version.zip
}

# Exports KAFKA_HOME, with Kafka's libs/ and with plugins/ that holds Debezium's
# connectors, and REPLAPPLY_PLUGIN, a folder of the sandbox that holds ours.
stage_kafka() {
	local pom=$CHECKOUT/t/connect/pom.xml
	KAFKA_HOME=$REPLAPPLY_POSTGRES_CACHE/kafka-$(cksum <"$pom" | cut -d' ' -f1)
	REPLAPPLY_PLUGIN=$SANDBOX/plugins
	export KAFKA_HOME REPLAPPLY_PLUGIN

	say "Fetching Kafka and Debezium, and building the connector"
	maven --file "$pom" -Ddestination="$KAFKA_HOME" package
	build_connector
	require_packages unzip
	unzip -q "$CONNECT_ARCHIVE" -d "$REPLAPPLY_PLUGIN"
}

# Exports MYSQL_BINDIR.
stage_mysql() {
	MYSQL_BINDIR=$(conda_prefix mysql mysql-server=8.4 mysql-client=8.4)/bin
	export MYSQL_BINDIR
}
