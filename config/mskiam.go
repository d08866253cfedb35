package config

import (
	"cmp"
	"strings"

	"github.com/waybill-go/waybill/internal/logins"
	"github.com/waybill-go/waybill/kafka"
)

const (
	clientHandlerKey = "sasl.client.callback.handler.class"
	loginHandlerKey  = "sasl.login.callback.handler.class"

	iamPackage       = "software.amazon.msk.auth.iam."
	iamHandler       = iamPackage + "IAMClientCallbackHandler"
	iamBearerHandler = iamPackage + "IAMOAuthBearerLoginCallbackHandler"
)

// namesClass reports whether the key names the class or a shaded copy, and reads the key only if so. Any other
// class is left for the rules to refuse.
func (r *keyReader) namesClass(key, class string) bool {
	if !r.has(key) {
		return false
	}
	if text, _, _ := r.env.Expand(r.entries[key].value); !strings.HasSuffix(strings.TrimSpace(text), class) {
		return false
	}
	return r.text(key, nil) != ""
}

// usesIAMBearer reports whether OAUTHBEARER gets its tokens from AWS's handler. AWS has it set in both keys.
func (r *keyReader) usesIAMBearer() bool {
	login, client := r.namesClass(loginHandlerKey, iamBearerHandler), r.namesClass(clientHandlerKey, iamBearerHandler)
	return login || client
}

// iam reads the options of AWS's Java library, which are the same for both of its mechanisms.
func (r *keyReader) iam(options map[string]string, oauthBearer bool) kafka.SASL {
	var known []string
	option := func(name string) string {
		known = append(known, name)
		return options[name]
	}
	s := logins.IAMSettings{
		OAuthBearer: oauthBearer, Profile: option("awsProfileName"), STSRegion: option("awsStsRegion"),
		RoleARN: option("awsRoleArn"), RoleSessionName: option("awsRoleSessionName"), RoleExternalID: option("awsRoleExternalId"),
		AccessKeyID: option("awsRoleAccessKeyId"), SecretAccessKey: option("awsRoleSecretAccessKey"), SessionToken: option("awsRoleSessionToken"),
	}
	r.refuseMisspelled(options, known...)
	note := "with the credentials that the AWS SDK finds"
	switch {
	case s.Profile != "" && s.RoleARN != "":
		r.fail(jaasKey, "Java takes awsProfileName if that works, and else awsRoleArn: keep one, or put role_arn in the profile")
	case (s.AccessKeyID == "") != (s.SecretAccessKey == ""), s.AccessKeyID != "" && s.RoleARN == "":
		r.fail(jaasKey, "awsRoleAccessKeyId and awsRoleSecretAccessKey go together, and with awsRoleArn")
	case s.Profile != "":
		note = "with the AWS profile " + s.Profile
	case s.RoleARN != "":
		s.RoleSessionName = cmp.Or(s.RoleSessionName, "aws-msk-iam-auth") // Java's, which a policy may name
		note = "as the role " + s.RoleARN + ", in the session " + s.RoleSessionName
	}
	return customLogin(r, &logins.IAM, s, note)
}
