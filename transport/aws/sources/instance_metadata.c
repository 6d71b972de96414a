/* Keys from EC2 instance metadata (IMDSv2): get a session token, the role's name, then its keys. */
#include "http_client.h"

#define ROLES_PATH "/latest/meta-data/iam/security-credentials/"

/*
 * Send a request whose reply is one line. *@out points into the reply, so it is valid only until
 * the next request is sent.
 */
static int request_line(struct aws_client *client, const char *method, const char *path,
			const char **out)
{
	int ret = aws_client_send(client, method, path, "");

	if (ret)
		return ret;
	*out = aws_single_line(&client->request.http.reply.body);
	return *out ? 0
		    : err_set(client->fetch->err, -EBADMSG,
			      "%s gave no single line (check that the instance has a role)", path);
}

int aws_fetch_from_instance(const struct aws_fetch *fetch, const struct aws_source *source,
			    struct aws_keys **out)
{
	struct aws_client client = { .fetch = fetch, .source = source };
	const char *token = NULL, *role = NULL;
	int ret;

	fields_add(&client.headers, "x-aws-ec2-metadata-token-ttl-seconds", "300");
	ret = request_line(&client, "PUT", "/latest/api/token", &token);
	if (ret)
		return aws_client_finish(&client, ret, out);
	strbuf_puts(&client.token, token);
	fields_free(&client.headers);
	fields_add(&client.headers, "x-aws-ec2-metadata-token", token);
	ret = request_line(&client, "GET", ROLES_PATH, &role);
	return aws_client_finish(&client, ret ?: aws_client_send(&client, "GET", ROLES_PATH, role),
				 out);
}
