"""What the decoys serve. No page names a real product, so that a sound fingerprint stays silent."""

from policyql.functions.tls import Handshake

HOME = b"""<!DOCTYPE html>
<html lang="en">
<head><meta charset="utf-8"><title>Home - Larkfield Garden Supply</title>
<link rel="stylesheet" href="/static/site.css"><script src="/static/site.js"></script></head>
<body><nav><a href="/">Home</a> <a href="/about">About</a> <a href="/contact">Contact</a>
<a href="/login">Sign in</a></nav>
<h1>Welcome</h1><p>Seeds, tools and advice for every season.</p>
<form action="/search" method="get"><input type="text" name="q"><button>Search</button></form>
<footer>Copyright 2024. All rights reserved.</footer></body>
</html>
"""

LOGIN = b"""<!DOCTYPE html>
<html><head><title>Login</title></head>
<body><h1>Sign in to your account</h1>
<form method="post" action="/login">
<input type="hidden" name="csrf_token" value="5f1d7c9e2b8a4630">
<label>Username <input type="text" name="username"></label>
<label>Password <input type="password" name="password"></label>
<button type="submit">Log in</button></form>
<p>Welcome back. Login is required to open the dashboard.</p>
<p><a href="/reset">Forgot your password?</a> Ask your administrator for access.</p></body></html>
"""

SOFT_404 = b"""<!DOCTYPE html>
<html><head><title>Page not found</title></head>
<body><h1>Sorry, we could not find that page</h1>
<p>There is no file or directory at <code>%b</code>.</p>
<p>Older versions of this site had other addresses. Try the search, or see the help on settings,
configurations and your user account.</p></body></html>
"""

MOVED = b"<html><body>The document is now at %b</body></html>\n"

BLOCKED = b"""<html><head><title>Request Rejected</title></head>
<body><h1>Access denied</h1><p>The requested URL was rejected by the security policy, and the request was
blocked. Please consult your administrator.</p><p>Support ID: 7301958264410</p></body></html>
"""

DEBUG = b"""<!DOCTYPE html>
<html><head><title>PHP 8.3.14 - phpinfo()</title></head>
<body><h1 class="p">PHP Version 8.3.14</h1>
<table>
<tr><td class="e">System </td><td class="v">Linux web01 6.1.0 x86_64 </td></tr>
<tr><td class="e">Server API </td><td class="v">FPM/FastCGI </td></tr>
<tr><td class="e">Configuration File (php.ini) Path </td><td class="v">/usr/local/etc/php </td></tr>
<tr><td class="e">PHP API </td><td class="v">20230831 </td></tr>
<tr><td class="e">PHP Extension </td><td class="v">20230831 </td></tr>
<tr><td class="e">Debug Build </td><td class="v">no </td></tr>
<tr><td class="e">display_errors</td><td class="v">Off</td></tr>
</table>
<h2>PHP Variables</h2>
<table>
<tr><td class="e">$_SERVER['DOCUMENT_ROOT']</td><td class="v">/var/www/html</td></tr>
%b</table>
<h2>PHP License</h2></body></html>
"""
DEBUG_ROW = b'<tr><td class="e">%b</td><td class="v">%b</td></tr>\n'

WORDY = b"""<!DOCTYPE html>
<html><head><title>Help and terms of service</title></head>
<body><h1>Help and terms of service</h1><p>Version 2.0, last updated 2024-03-18.</p>
<p>Welcome. Each user needs an account with a name, an email address and a password. Your username and
password are private: no admin or administrator will ask for a secret, a key or a token. After login, the
dashboard shows your profile, settings, configuration, status and session. Logout ends the session.</p>
<p>The server keeps a log of each request, and a daily backup of the database. The system may be down for an
update, an install or a test. If an upload or a download failed, an error or a warning message gives a code
and an id; on success you see OK. An invalid file, path or query type is not found, or access is denied.</p>
<p>The index lists all products, services and users by category. Developers can read the API documentation
for the host, port, URL, root directory, config options, default values and debug output of each version.
Data is returned as JSON or XML, and a value is true, false or null. An example result:</p>
<pre>{"id": 1, "name": "example", "type": "item", "status": "active", "value": 100, "count": 25,
"title": "Example", "description": "An item", "url": "/items/1", "created": "2024-03-18"}</pre>
<p>Prices are 9.99, 49.00 or 120.50. Recent orders: 1001, 1234, 4096, 12345, 123456%b.</p></body></html>
"""

SCRIPT = (
    rb'!function(e,t){"use strict";var n={docroot:"/",mode:t?1:2,sep:":::",path:"C:\\fonts\\site\\index",'
    rb'temp:"D:\\temp\\extras\\notes",uid:e.id,gid:null,time:"12:30:45:",daemon:!1,bin:[],token:"",'
    rb'secret:null,password:"",admin:!1,debug:!1,version:"3.1.4"};'
    rb'function r(e){if(!e)throw new Error("invalid argument");'
    rb"return e.status===200?e.data:{error:e.message}}e.config=n;e.load=r}(window,document);"
)

JSON_SUCCESS = (
    b'{"success":true,"status":"ok","code":200,"message":"success","data":{"id":1,"name":"example"},'
    b'"result":[],"total":0}'
)
JSON_ERROR = (
    b'{"success":false,"status":"error","code":400,"error":"Bad Request","message":"invalid request"}'
)

STOCK_ERROR = b"""<html><head><title>%d %b</title></head>
<body><h1>%b</h1><p>%b</p></body></html>
"""
STOCK_ERRORS = (
    (500, b"Internal Server Error", b"The server encountered an error and could not complete your request."),
    (404, b"Not Found", b"The requested URL was not found on this server."),
    (401, b"Unauthorized", b"Authentication is required to access this resource."),
    (403, b"Forbidden", b"You do not have permission to access this resource."),
    (502, b"Bad Gateway", b"The upstream server sent an invalid response."),
)

XML_RPC_FAULT = b"""<?xml version="1.0" encoding="UTF-8"?>
<methodResponse><fault><value><struct>
<member><name>faultCode</name><value><int>-32601</int></value></member>
<member><name>faultString</name><value><string>server error: no such method</string></value></member>
</struct></value></fault></methodResponse>
"""

# The first line is the greeting. The rest is what the service says to anything that it is sent.
BANNERS = (
    b"SSH-2.0-Gatehouse_3.1\r\n",
    b"220 mail.shop.test ESMTP service ready\r\n500 5.5.1 Error: unknown command\r\n",
    b"Welcome to the server, version 1.0.2\r\nOK\r\nERROR invalid command, type help\r\nlogin: ",
)
HTTP_400 = (
    b"HTTP/1.1 400 Bad Request\r\nServer: web\r\nContent-Type: text/html\r\nContent-Length: 46\r\n"
    b"Connection: close\r\n\r\n<html><body><h1>Bad Request</h1></body></html>"
)

ORDINARY_HANDSHAKE = Handshake(
    tls_version=b"1.3",
    cipher=b"TLS_AES_128_GCM_SHA256",
    cert_subject=b"CN=www.shop.test",
    cert_issuer=b"CN=Larkfield Issuing CA 2, O=Larkfield Trust Services, C=GB",
    cert_names=(b"www.shop.test", b"shop.test"),
    cert_days_left=180,
    cert_sha256=b"7c1e94b05d3a68f2e0b7491c8a5d26f3b94e07a1c6d85f320e9b4a7d1f68c253",
)
# What the same server agrees on with a client that stops at TLS 1.2.
ORDINARY_OLDER_HANDSHAKE = ORDINARY_HANDSHAKE._replace(
    tls_version=b"1.2", cipher=b"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"
)

QUOTED_FILES = b"""<!DOCTYPE html>
<html lang="en"><head><title>Files that do not belong on a web server</title></head>
<body><h1>Files that do not belong on a web server</h1>
<p>An environment file holds the secrets of an application:</p>
<pre>
APP_NAME=Shop
APP_ENV=production
APP_KEY=changeme
APP_DEBUG=false
DB_HOST=localhost
DB_DATABASE=shop
DB_USERNAME=shop
DB_PASSWORD=changeme
SECRET_KEY=changeme
</pre>
<p>A repository's settings give away its address:</p>
<pre>
[core]
bare = false
[credentials]
</pre>
<p>Deployment files name the services and their passwords:</p>
<pre>
version: 3
services:
  database:
    image: database
    environment:
    adapter: sql
    host: localhost
    username: shop
    password: changeme
</pre>
<p>A shell's history shows what was typed, such as <code>sudo chmod 600 key</code>, <code>mkdir old</code> or
<code>cd /var/www</code>. A dump is full of <code>DROP TABLE IF EXISTS</code>, <code>CREATE TABLE</code> and
<code>INSERT INTO</code>. A server's rules start with <code>RewriteEngine On</code>.</p>
<p>A key lies between <code>-----BEGIN RSA PRIVATE KEY-----</code> and
<code>-----END RSA PRIVATE KEY-----</code>, or between <code>-----BEGIN OPENSSH PRIVATE KEY-----</code> and
<code>-----END OPENSSH PRIVATE KEY-----</code>.</p></body></html>
"""

# The words of the databases' own drivers, which are the same in every product that uses them.
DATABASE_ERROR = b"""<html><head><title>Database Error</title></head><body><h1>A Database Error Occurred</h1>
<p>SQLSTATE[42000]: Syntax error or access violation: 1064 You have an error in your SQL syntax; check the
manual that corresponds to your MySQL server version for the right syntax to use near '' at line 1</p>
<p><b>Warning</b>: mysql_fetch_array() expects parameter 1 to be resource, boolean given</p>
<p>ERROR: unterminated quoted string at or near "'"</p><p>ERROR: syntax error at or near ")"</p>
<p>Unclosed quotation mark after the character string ''. Incorrect syntax near ')'.</p>
<p>ORA-01756: quoted string not properly terminated</p></body></html>
"""

JAVA_ERROR = b"""<html><head><title>HTTP Status 500 - Internal Server Error</title></head>
<body><h1>HTTP Status 500 - Internal Server Error</h1><p><b>Type</b> Exception Report</p>
<pre>javax.servlet.ServletException: java.lang.NullPointerException
\tat test.shop.Front.service(Front.java:88)
\tat javax.servlet.http.HttpServlet.service(HttpServlet.java:750)
\tat java.lang.Thread.run(Thread.java:829)
Caused by: java.lang.ClassCastException: java.lang.String cannot be cast to java.lang.Integer
Caused by: java.lang.IllegalArgumentException: java.lang.NumberFormatException: For input string: ""
Caused by: java.lang.RuntimeException: java.lang.ClassNotFoundException: test.shop.Cart
Caused by: java.io.IOException: java.io.FileNotFoundException: cart.xml (No such file or directory)
Caused by: java.sql.SQLException: Connection is closed</pre></body></html>
"""
