# What every test module shares: commands on the node, and what one module leaves for the next.
package FastIOV::Test;
use Mojo::Base 'basetest', -signatures;
use Carp 'croak';
use Mojo::File 'path';
use Mojo::JSON qw(decode_json encode_json);
use testapi;

# This bounds every wait. It is no measure of speed.
sub patience ($self) { return 1800 }

sub test_flags ($self) { return {fatal => 1} }

sub output_of ($self, $script) { return script_output($script, timeout => $self->patience) =~ s/\r//grx }

sub json_of ($self, $script) { return decode_json($self->output_of($script)) }

sub expect_equal ($self, $what, $got, $want) {
    croak "$what: got '$got', want '$want'" if $got ne $want;
    return;
}

# openQA shows the files of ulogs/ with the job.
sub keep ($self, $name, $value) { return path('ulogs')->make_path->child("$name.json")->spew(encode_json($value)) }

sub kept ($self, $name) { return decode_json(path('ulogs', "$name.json")->slurp) }

sub post_fail_hook ($self) {
    return if !testapi::is_serial_terminal();
    send_key_interrupt();
    record_info('node', script_output('fastiovctl status; journalctl --priority warning --lines 60 --no-pager', timeout => 120, proceed_on_failure => 1));
    return;
}

sub send_key_interrupt () { return type_string(q{}, terminate_with => 'ETX') }

1;
