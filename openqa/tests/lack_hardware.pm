# With no virtualisation, IOMMU or TPM, the node boots and can be reached, and names each firmware setting. So it does once its PF has gone.
use Mojo::Base 'FastIOV::Test', -signatures;
use FastIOV::Machine 'node_toml';
use testapi;

sub expect_named ($self, $setting) {
    $self->expect_refusal(q{}, 'fastiovctl check', $setting);
    # The port has logged in, and so shows no news.
    $self->output_of("until grep -sF '$setting' /run/issue.d/50-fastiov.issue; do sleep 1; done; systemctl restart serial-getty\@ttyS0");
    return $self->await_on_serial_port($setting);
}

sub run ($self, @) {
    select_console('root');
    $self->log_in;
    $self->expect_running;
    $self->make_peer;
    $self->apply_config(node_toml() . $self->management);
    $self->expect_reachable;
    $self->expect_named($_) for '"SVM Mode"', '"AMD-Vi (IOMMU)"';
    $self->expect_refusal(q{}, 'fastiovctl install --encrypt target0', 'needs a TPM 2.0');

    $self->output_of('echo 1 >$(dirname /sys/bus/pci/devices/*/sriov_totalvfs)/remove');
    $self->expect_named('"SR-IOV"');
    return;
}

1;
