from lab import HOST, HOST_NAME, PASSWORD, Address, Debian, Instance, Product, Sandbox

PHP = ["php8.2", "-n", "-dexpose_php=Off", "-dextension=mysqlnd", "-dextension=mysqli", "-dextension=xml"]
PHP += ["-dextension=ctype"]
SITE = "site/blog"
INSTALLER = f"""
    <?php
    define("WP_INSTALLING", true);
    function wp_new_blog_notification() {{}}
    require "wp-load.php";
    require "wp-admin/includes/upgrade.php";
    wp_install("Blog", "editor", "editor@{HOST_NAME}", false, "", "{PASSWORD}");
    update_option("permalink_structure", "");
"""
# Any request that WordPress would send is refused, also those to itself.
OFFLINE = "<?php add_filter('pre_http_request', fn() => new WP_Error('offline'));"
# What hardening plug-ins do.
HARDENING = """
    <?php
    remove_action("wp_head", "wp_generator");
    remove_action("template_redirect", "rest_output_link_header", 11);
    add_filter("rest_authentication_errors", fn() => new WP_Error("rest_login", "", ["status" => 401]));
    if (defined("XMLRPC_REQUEST")) { http_response_code(403); exit; }
"""


def start_database(box: Sandbox) -> int:
    port, small = box.free_port(), ["--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M"]
    creation = box.write("database/create.sql", "CREATE DATABASE blog;")
    places = [f"--datadir={creation.parent}", f"--socket={box.folder}/socket", f"--init-file={creation}"]
    options = ["--skip-grant-tables", "--skip-name-resolve", f"--bind-address={HOST}", f"--port={port}"]
    box.start("mariadbd", "--no-defaults", *places, *small, *options, port=port)
    return port


def start(box: Sandbox) -> Address:
    site = box.http("/blog")
    constants = {"DB_NAME": "blog", "DB_USER": "blog", "DB_PASSWORD": PASSWORD, "DISABLE_WP_CRON": "1"}
    constants |= {"DB_HOST": f"{HOST}:{start_database(box)}", "WP_HOME": site.url, "WP_SITEURL": site.url}
    definitions = "\n".join(f"define( '{name}', '{value}' );" for name, value in constants.items())
    settings = f"<?php\n{definitions}\n$table_prefix = 'wp_';\nrequire_once ABSPATH . 'wp-settings.php';"
    box.write(f"{SITE}/wp-content/mu-plugins/offline.php", OFFLINE)
    box.run("cp", "-rLT", "/usr/share/wordpress", SITE)
    box.write(f"{SITE}/wp-config.php", settings)
    box.write(f"{SITE}/wp-content/themes/default/style.css", "/* Theme Name: Plain */")
    box.write(f"{SITE}/wp-content/themes/default/index.php", "<html><head><?php wp_head(); ?></head></html>")
    if box.state != "not installed":
        box.run(*PHP, box.write("install.php", INSTALLER), cwd=SITE)
    if box.state == "exposed":
        box.write(f"{SITE}/wp-config.php~", settings)
    if box.state == "secured":
        box.write(f"{SITE}/wp-content/mu-plugins/hardening.php", HARDENING)
    cache = ["-dzend_extension=opcache", "-dopcache.enable_cli=1"]
    box.start(*PHP, *cache, "-t", "site", "-S", f"{HOST}:{box.port}")
    return site


EVIDENCE = {
    "wordpress-site": "release=6.1.17",
    "wordpress-config-backup": "path=/wp-config.php~",
    "wordpress-user-listing": "",
    "wordpress-xmlrpc": "",
}
WORDPRESS = Product(
    "WordPress",
    Debian(
        *("wordpress", "php8.2-cli", "php8.2-common", "php8.2-mysql", "php8.2-xml", "mariadb-server"),
        version="6.1.17",
        overlay=True,
    ),
    start,
    [
        Instance("exposed", fires=EVIDENCE),
        Instance("not installed", fires=["wordpress-installer"]),
        Instance("secured"),
    ],
)
